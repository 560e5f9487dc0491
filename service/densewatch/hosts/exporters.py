"""Each exporter's clock error, which is corrected, and its pauses, which show when it has gone silent."""

import numpy as np

from densewatch.arrays import Array, Floats
from densewatch.flows.addresses import address_text
from densewatch.hosts.pauses import longest_pause
from densewatch.hosts.table import NOWHERE, Slots, Table, find, is_full, key_of, keyed
from densewatch.hosts.wording import duration_text
from densewatch.jit import lean

# Exporters hold a flow back for up to about five minutes, so a smaller error cannot be told from delay.
CLOCK_TOLERANCE = 300.0
_VOTES = 16  # consecutive flows that change the estimate

EXPORTER = keyed(
    ("flows", "<i8"),
    ("error", "<f8"),  # seconds by which its clock is slow
    ("dissent", "<i8"),
    *((name, "<f8") for name in ("born", "seen", "longest_pause")),  # in the network's age
)


class Exporters(Table):
    def __init__(self) -> None:
        super().__init__(EXPORTER, 16_384, lambda rows: rows["flows"])

    def correct(self, flows: Array, ages: Floats) -> None:
        """Move each flow's time to the collector's clock."""
        done = 0
        while (done := _correct(flows, ages, done, self.slots)) < len(flows):
            self.make_room()

    def clock_errors(self) -> dict[str, float]:
        wrong = self.rows[(self.rows["error"] != 0) & (self.rows["flows"] >= _VOTES)]
        return {exporter_name(row): round(float(row["error"])) for row in wrong}


def clock_notice(exporter: str, error: float) -> str:
    way = "slow" if error > 0 else "fast"
    return f"the clock of exporter {exporter} is {duration_text(abs(error))} {way}; its times are corrected"


def exporter_name(row: np.void) -> str:
    return str(address_text(row["a_hi"], row["a_lo"])) if row["a_hi"] or row["a_lo"] else "unnamed"


@lean
def _correct(flows: Array, ages: Floats, start: int, table: Slots) -> int:
    for number in range(start, len(flows)):
        if is_full(table):
            return number
        flow, age = flows[number], ages[number]
        row = table.rows[find(table, key_of((flow["exporter_hi"], flow["exporter_lo"]), NOWHERE, 0), True)]
        if not row["flows"]:
            row["born"] = row["seen"] = age
        row["longest_pause"] = longest_pause(row["longest_pause"], age - row["seen"], age - row["born"])
        row["seen"] = age
        if flow["received"] > 0 and flow["time"] > 0:
            error = flow["received"] - flow["time"] - flow["duration"]
            row["dissent"] = row["dissent"] + 1 if abs(error - row["error"]) > CLOCK_TOLERANCE else 0
            if row["dissent"] >= (_VOTES if row["flows"] else 1):
                row["error"], row["dissent"] = error if abs(error) > CLOCK_TOLERANCE else 0.0, 0
            flow["time"] += row["error"]
        row["flows"] += 1
    return len(flows)
