"""SiLK, as `rwcut` prints it. It cuts a title short to fit its column."""

from itertools import permutations

from densewatch.feeds.schema import Feed, one_of
from densewatch.flows.schema import CONTINUED

# Every set of attributes that has C, which follows an active timeout.
_CONTINUING = [
    "".join(letters) for size in range(1, 5) for letters in permutations("TCFS", size) if "C" in letters
]

RWCUT = Feed(
    "silk",
    {
        "time": "sTime",
        "end": "eTime",
        "duration": ("duration", "durat", "dur"),
        "src_addr": "sIP",
        "dst_addr": "dIP",
        "src_port": "sPort",
        "dst_port": "dPort",
        "proto": ("pro", "protocol"),
        "bytes": "bytes",
        "packets": "packets",
        "tcp_flags": "flags",
        "continues": tuple(one_of(title, *_CONTINUING) for title in ("attribut", "attributes")),
    },
    marks=("sTime", "eTime"),
    needs=("src_addr", "dst_addr", "bytes"),
    adjust=lambda record: record.mark(CONTINUED, record.says("continues")),
)
