"""Findings grouped all at once and in memory. The alert store must come to the same, one at a time."""

from collections import defaultdict

from densewatch.alerts.grouping import _order, linking_gap


def group(findings):
    """The connected sets of findings that share a key within the linking gap, earliest first."""
    ordered = sorted({finding.id: finding for finding in findings}.values(), key=_order)
    parents = list(range(len(ordered)))

    def root(index):
        while parents[index] != index:
            parents[index] = index = parents[parents[index]]
        return index

    latest = {}
    for index, finding in enumerate(ordered):
        for key in finding.keys:
            scope = finding.topic, finding.timed, key
            other = latest.setdefault(scope, index)
            if finding.first_seen - ordered[other].last_seen <= linking_gap(finding, key):
                parents[root(index)] = root(other)
            if finding.last_seen > ordered[other].last_seen:
                latest[scope] = index
    groups = defaultdict(list)
    for index, finding in enumerate(ordered):
        groups[root(index)].append(finding)
    return list(groups.values())
