"""How often a client makes one flow again and again, as password guessing and tunnels do.

Two majority votes (Boyer and Moore's) for each client and service stand in for a table of host pairs: a
quick one for the flow that it repeats, and a slow one for the server that it has always used.
"""

import numpy as np

from densewatch.flows.features import MISSING
from densewatch.jit import inlined

REPETITION = np.dtype(
    [
        ("repeated_server", "<i4"),
        ("repeated_sent", "<f4"),
        ("repeated_returned", "<f4"),
        ("repeats", "<f4"),  # the faded lead of that flow over the client's others
        ("usual_server", "<i4"),
        ("loyalty", "<f4"),  # and of that server
    ]
)
_REPEAT_SECONDS, _LOYALTY_SECONDS = 300.0, 7_200.0
_ALIKE = 0.5  # units: sizes within a factor of two
_FEW = 8.0  # flows that a habit must account for to halve the count


@inlined
def count_repeats(
    entry: np.void, server: int, sent: float, returned: float, pause: float, age: float
) -> float:
    """Count a flow. Returns how many like it came lately, less what the client's habit explains.

    `pause` is the time since the client's last flow, infinite for a new one, and `age` that of the stream.
    """
    entry["repeats"] /= 1 + pause / _REPEAT_SECONDS
    entry["loyalty"] /= 1 + pause / _LOYALTY_SECONDS
    server &= 0x7FFFFFFF
    entry["loyalty"] += 1 if server == entry["usual_server"] else -1
    if entry["loyalty"] <= 0:
        entry["usual_server"], entry["loyalty"] = server, 1.0

    same = server == entry["repeated_server"]
    if same and _alike(sent, entry["repeated_sent"]) and _alike(returned, entry["repeated_returned"]):
        entry["repeats"] += 1
        entry["repeated_sent"] = _blend(sent, entry["repeated_sent"])
        entry["repeated_returned"] = _blend(returned, entry["repeated_returned"])
        earlier = max(entry["loyalty"] - entry["repeats"], 0.0) * (server == entry["usual_server"])
        habit = earlier * _REPEAT_SECONDS / (_REPEAT_SECONDS + age / (1 + age / _LOYALTY_SECONDS))
        return float(entry["repeats"] / (1 + habit / _FEW))
    entry["repeats"] -= 1
    if entry["repeats"] <= 0:
        entry["repeated_server"], entry["repeats"] = server, 1.0
        entry["repeated_sent"], entry["repeated_returned"] = sent, returned
    return 1.0


@inlined
def _alike(size: float, known: float) -> bool:
    return size == MISSING or known == MISSING or abs(size - known) < _ALIKE


@inlined
def _blend(size: float, known: float) -> float:
    """A one-way record knows one of the two sizes, and leaves the other as it is."""
    if size == MISSING or known == MISSING:
        return max(size, known)
    return (size + 3 * known) / 4
