"""NetFlow's own times, which are the milliseconds since the router started."""

import numpy as np

from densewatch.arrays import Bools
from densewatch.feeds.schema import RoleValues


def date_by_uptime(record: RoleValues, undated: Bools, exported: str) -> None:
    """From the roles `first_uptime`, `last_uptime` and `uptime`. The role `exported` dates the last."""
    first, last = record["first_uptime"], record["last_uptime"]
    record.put("duration", (last - first) / 1000, undated & (last >= first) & ~record.has("duration"))
    ago = np.fmax(record["uptime"] - last, 0) / 1000
    record.put("end", record[exported] - ago, undated & np.isnan(record["end"]))
