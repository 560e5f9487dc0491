"""The steps that bring a stored detector up to date. Their numbers describe old formats, and never change."""

import numpy as np

from densewatch.arrays import Array, State
from densewatch.versions import Format

FORMAT_1_WIDTH, KEPT_AXES = 16, list(range(15))  # of a flow's point
_SLOTS, _PORT_AXIS = 2_039, 2


def _leave_flow_findings_to_the_host_stage(state: State) -> State:
    space, window = state["space"], state["window"]
    baseline = space["baseline"]
    window["labels"] = window.pop("lessons")
    upgraded = {name: state[name] for name in ("threshold", "window", "held", "calibration")}
    upgraded |= {"schedule": state["pace"], "baseline": baseline, "accepted": state["acceptances"]}
    if "context" not in space:
        findings = state["reporter"] | {"surges": space["surges"], "evidence": space["evidence"]}
        return upgraded | {"space": space, "findings": findings}

    # A service was known by its remainder, from which its port gives its protocol back.
    ports = np.rint(4.0 ** window["points"][:, _PORT_AXIS].astype(float) - 1).astype(np.int64)
    window["groups"] = (window["groups"] - ports) * pow(1 << 16, -1, _SLOTS) % _SLOTS << 16 | ports
    window["points"], baseline["centres"] = window["points"][:, KEPT_AXES], baseline["centres"][:, KEPT_AXES]
    baseline["sites"] = baseline["sites"][KEPT_AXES]
    services = _exact_services(np.vstack([space["directions"]["counts"], space["services"]["counts"]]).T)
    services["young"] = space["services"]["trusting"]
    space = {"activity": space["context"], "services": services}
    return upgraded | {"space": space, "held": np.empty((0, 1 + len(KEPT_AXES)))}


def _exact_services(slots: Array) -> State:
    """A slot's count may belong to any service that shared it.

    Each gets just enough to stay known for two half-lives, in which those that are really used show up again.
    """
    with_ports = (np.array([6, 17, 255])[:, None] << 16 | np.arange(32_769)).ravel()
    keys, total = np.union1d(with_ports, np.arange(256) << 16), float(slots[:, -1].sum())
    keys = keys[slots[keys % _SLOTS, -1] > 0]
    counts = slots[keys % _SLOTS]
    shares = np.minimum(4 * max(0.25, 1e-5 * total) / counts[:, -1:], 1.0)
    return {"keys": keys, "counts": counts * shares, "total": total}


FORMAT = Format("detector", _leave_flow_findings_to_the_host_stage)
