"""The rules, one to a file. Each declares its measures; `silence` looks at what has stopped."""

from densewatch.hosts.rules import (
    beacon,
    exfiltration,
    flood,
    guessing,
    lateral,
    long_connection,
    new_behaviour,
    new_traffic,
    scan,
    tunnel,
)

_RULES = (
    flood,
    exfiltration,
    tunnel,
    scan,
    guessing,
    lateral,
    beacon,
    long_connection,
    new_behaviour,
    new_traffic,
)
MEASURES = tuple(measure for rule in _RULES for measure in rule.MEASURES)
