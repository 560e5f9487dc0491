"""A flow cluster is one kind of traffic for as long as it has its id, and what is said of it was counted."""

from collections import Counter
from typing import get_args

import numpy as np
import pytest

from densewatch import archive
from densewatch.feeds.files import read_batches
from densewatch.flows.addresses import address_text
from densewatch.flows.features import ACK, RST, SYN, UDP
from densewatch.flows.schema import ABSENT
from densewatch.flows.services import TrafficKind
from densewatch.pipeline import flow_table, flow_tracker
from densewatch.pipeline.options import ModelName, StreamOptions
from densewatch.pipeline.partition import Pipeline
from densewatch.views.topic import Query
from tests.support.flow_kinds import (
    DAY,
    HOUR,
    MONDAY,
    NETWORK,
    by_title,
    dealt,
    in_order,
    one_way,
    probes,
    service,
    taken,
    view_of,
)


def background(start, seconds, count):
    return in_order(
        service(443, start, seconds, count), service(53, start, seconds, count // 2, 70, 150, proto=UDP)
    )


def told(view):
    return [(event.kind, event.title) for event in reversed(view.events())]


@pytest.mark.parametrize("model", get_args(ModelName))
def test_requests_and_replies_of_any_size_are_one_cluster_for_each_service(model):
    flows = one_way(in_order(*(service(port, 0, 900, 1500 + port, spread=1.5) for port in (25, 80, 88))))
    view = view_of(taken(flows, model=model))
    clusters = by_title(view)
    assert clusters.keys() == {"SMTP", "HTTP", "Kerberos"}
    assert clusters["HTTP"].counts.flows == pytest.approx(2 * 1580, rel=0.03)
    assert (clusters["HTTP"].typical.bytes, clusters["HTTP"].typical.rev_bytes) == pytest.approx(
        (2000, 9000), rel=0.3
    )
    assert [share.value for share in clusters["HTTP"].typical.destinations] == ["10.0.0.1"]
    assert sorted(told(view)) == [("birth", title) for title in sorted(clusters)]


@pytest.mark.parametrize(
    ("fields", "unanswered"),
    [
        ({}, True),
        ({"rev_packets": 1, "rev_bytes": 40, "tcp_flags": SYN | RST | ACK}, True),
        ({"rev_packets": ABSENT, "rev_bytes": ABSENT}, True),
        ({"proto": UDP, "tcp_flags": ABSENT}, True),
        ({"rev_packets": ABSENT, "rev_bytes": ABSENT, "tcp_flags": ABSENT}, False),
        ({"rev_packets": ABSENT, "rev_bytes": ABSENT, "sampling_rate": 1000}, False),
        ({"tcp_flags": ACK}, False),
        ({"rev_packets": 2, "rev_bytes": 900, "tcp_flags": ABSENT}, False),
    ],
)
def test_a_flow_is_unanswered_only_where_its_record_shows_it(fields, unanswered):
    (code,) = flow_table.kinds_of(probes(22, 0, 1, 1, **fields))
    assert TrafficKind.of(int(code))[1:] == (22, unanswered)


@pytest.mark.parametrize("partitions", [1, 3])
def test_an_id_outlasts_nights_and_a_weekend_with_no_event(partitions):
    def day(number):
        office = service(88, number * DAY + 8 * HOUR, 9 * HOUR, 900 * (number not in (2, 3)), 1500, 1700)
        return in_order(background(number * DAY, DAY, 1800), office)

    pipelines, ids, states = dealt(day(0), partitions), [], []
    for number in range(1, 5):
        for pipeline in pipelines:
            taken(day(number)[pipeline.partition :: partitions], pipeline)
        clusters = by_title(view_of(*pipelines))
        ids.append({title: cluster.id for title, cluster in clusters.items()})
        states.append((clusters["Kerberos"].state, clusters["DNS"].state))
    assert ids == ids[:1] * 4
    assert states == [("quiet", "active")] * 4
    assert sorted(told(view_of(*pipelines))) == [("birth", "DNS"), ("birth", "HTTPS"), ("birth", "Kerberos")]


def test_a_flood_does_not_take_a_scans_id_and_each_ends_under_its_own_label_and_comes_back():
    scan, flood = probes(np.arange(1, 1501), HOUR, 60, 1500), probes(443, HOUR + 120, 30, 5000)
    pipeline = taken(in_order(background(0, 8 * HOUR, 8000), scan, flood))
    view = view_of(pipeline)
    assert by_title(view).keys() == {"HTTPS", "DNS"}
    ended = {c.label: c for c in view.clusters(ended=True).clusters if c.state == "ended"}
    scanned, flooded = (
        ended["tcp on many ports, unanswered, 44 B out"],
        ended["tcp/443, unanswered, 44 B out"],
    )
    assert (scanned.counts.flows, flooded.counts.flows) == pytest.approx((1500, 5000), rel=0.05)

    taken(in_order(background(8 * HOUR, HOUR, 3000), probes(443, 8 * HOUR, 30, 3000)), pipeline)
    assert by_title(view_of(pipeline))["HTTPS, unanswered"].id == flooded.id
    assert [kind for kind, title in told(view_of(pipeline)) if title == flooded.title] == [
        "birth",
        "death",
        "birth",
    ]


@pytest.mark.parametrize("partitions", [1, 3])
@pytest.mark.parametrize(("seconds", "count"), [(30, 9000), (1800, 3000)])
def test_a_birth_is_dated_by_its_traffic_and_not_by_strays_before_it(partitions, seconds, count):
    strays, new = probes(443, HOUR - 330, 100, 6), probes(443, HOUR, seconds, count)
    view = view_of(*dealt(in_order(background(0, 2 * HOUR, 9000), strays, new), partitions))
    (birth,) = (event for event in view.events() if event.title == "HTTPS, unanswered")
    assert birth.at.timestamp() - MONDAY == pytest.approx(HOUR, abs=10)


@pytest.mark.parametrize("partitions", [1, 3])
def test_no_flood_or_sweep_crowds_the_rest_out_of_the_outliers(partitions):
    many = NETWORK + 1000 + np.arange(3000)
    flood = probes(80, HOUR, 30, 3000, src_lo=many, dst_lo=NETWORK + 2)
    sweep = probes(23, HOUR, 30, 3000, src_lo=NETWORK + 3, dst_lo=many)
    odd = service(4444, HOUR - 60, 1, 1, src_lo=NETWORK + 4, dst_lo=NETWORK + 5)
    listed = view_of(*dealt(in_order(background(0, HOUR, 6000), odd, flood, sweep), partitions)).outliers()
    sources, targets = Counter(one.src_addr for one in listed), Counter(one.dst_addr for one in listed)
    assert (targets["10.0.0.2"], sources["10.0.0.3"], sources["10.0.0.4"]) == (5, 5, 1)


@pytest.mark.parametrize(("second_from", "partial"), [(0, False), (HOUR, True), (None, True)])
def test_a_count_is_partial_unless_every_partition_kept_it_throughout(second_from, partial):
    def flows(ssh_from):
        ssh = [] if ssh_from is None else [service(22, ssh_from, 2 * HOUR - ssh_from, 3000)]
        return in_order(background(0, 2 * HOUR, 9000), *ssh)

    clusters = by_title(view_of(taken(flows(0)), taken(flows(second_from), partition=1)))
    assert (clusters["SSH"].counts.partial, clusters["HTTPS"].counts.partial) == (partial, False)


def test_a_past_flood_does_not_hold_its_share_on_a_quiet_network():
    flows = in_order(background(0, 8 * HOUR, 600), probes(80, HOUR, 30, 200), probes(80, 2 * HOUR, 30, 9000))
    flood = by_title(view_of(taken(flows)))["HTTP, unanswered"]
    assert (flood.state, flood.share < 0.05) == ("quiet", True)


def test_the_model_divides_a_service_only_where_sizes_lie_far_apart():
    uploads = service(443, 1800, 1800, 600, sent=80_000_000)
    clusters = by_title(view_of(taken(in_order(background(0, HOUR, 6000), uploads))))
    (second,) = clusters.keys() - {"HTTPS", "DNS"}
    assert second.startswith("HTTPS, ")
    assert (clusters[second].typical.bytes, clusters[second].counts.flows) == pytest.approx(
        (8e7, 600), rel=0.3
    )


def test_clusters_that_grow_together_keep_the_older_id_and_both_counts_and_a_name():
    small, large = (service(443, n * HOUR, HOUR, 2500, sent=sent) for n, sent in enumerate((1e3, 1e6)))
    pipeline = taken(in_order(small, large))
    elder, younger = sorted(cluster.id for cluster in view_of(pipeline).clusters().clusters)
    taken(service(443, 2 * HOUR, HOUR, 9000, sent=3e4, spread=2), pipeline)
    view = view_of(pipeline, names={younger: "Uploads"})
    (cluster,) = view.clusters().clusters
    assert (cluster.id, cluster.name, cluster.counts.flows) == (
        elder,
        "Uploads",
        pytest.approx(14_000, rel=0.05),
    )
    assert [(event.cluster, event.others) for event in view.events() if event.kind == "merge"] == [
        (elder, [younger])
    ]
    assert [(series.cluster, sum(series.flows)) for series in view.timeline().series] == [
        (elder, cluster.counts.flows)
    ]


def test_steady_traffic_does_not_run_the_offline_step(monkeypatch):
    pipeline, runs = taken(background(0, HOUR, 3000)), []
    model = pipeline.stages.learner.model
    monkeypatch.setattr(model, "group", lambda *request, group=model.group: runs.append(1) or group(*request))
    taken(background(HOUR, DAY, 15_000), pipeline)
    assert not runs
    taken(service(22, HOUR + DAY, 600, 2500), pipeline)
    assert runs


def test_new_traffic_shows_at_once_under_a_provisional_id():
    pipeline = taken(background(0, HOUR, 2700))
    taken(service(22, HOUR, 60, 200), pipeline)
    assert by_title(view_of(pipeline))["SSH"].provisional
    taken(service(22, HOUR + 60, 600, 2100), pipeline)
    assert not by_title(view_of(pipeline))["SSH"].provisional


@pytest.mark.parametrize("partitions", [1, 5])
def test_counts_are_true_within_their_stated_errors(partitions, monkeypatch):
    monkeypatch.setattr("densewatch.views.pooling._MERGED_AT_ONCE", 2)
    flows = service(443, 0, HOUR, 20_000, sampling_rate=100)
    hosts = np.random.default_rng(0).zipf(1.25, len(flows)) % 5000
    hosts[-3000::2] = 7777  # one that becomes heavy only after the summaries are full
    flows["src_lo"] = NETWORK + hosts
    (cluster,) = view_of(*dealt(flows, partitions)).clusters().clusters
    assert (cluster.counts.flows, cluster.counts.servers) == (len(flows), 1)
    assert cluster.counts.bytes == 100 * (flows["bytes"] + flows["rev_bytes"]).sum()
    assert cluster.counts.clients == pytest.approx(len(set(hosts)), rel=0.15)
    truth = Counter(address_text(0, low) for low in flows["src_lo"].tolist())
    assert {share.value for share in cluster.typical.sources[:3]} == {
        host for host, _ in truth.most_common(3)
    }
    for share in cluster.typical.sources:
        assert (
            share.share <= truth[share.value] / len(flows) <= share.share + share.error < share.share + 0.04
        )


def test_no_host_is_named_where_none_stands_out():
    (cluster,) = view_of(taken(service(443, 0, HOUR, 3000))).clusters().clusters
    assert cluster.typical.sources == []


def test_traffic_with_no_port_is_not_said_to_have_many():
    portless = service(ABSENT, 0, HOUR, 1000, src_port=ABSENT)
    view = view_of(taken(in_order(portless, service(0, 0, HOUR, 1001, proto=1))))
    assert {title: c.traffic.ports for title, c in by_title(view).items()} == {
        "tcp with no port": "none",
        "ICMP": "none",
    }


def test_flows_without_times_are_clustered_by_their_count():
    view = view_of(taken(service(443, 0, HOUR, 3000, time=np.nan)))
    assert (by_title(view)["HTTPS"].counts.last_seen, sum(view.timeline().flows)) == (2999, 3000)


def test_a_full_table_gives_up_the_cluster_that_ended_longest_ago(monkeypatch):
    monkeypatch.setattr(flow_tracker, "MOST_CLUSTERS", 4)
    bursts = [service(7000 + n, 6 * HOUR * n, 60, 400) for n in range(1, 5)]
    pipeline = taken(in_order(background(0, 26 * HOUR, 12_000), *bursts))
    clusters = by_title(view_of(pipeline), ended=True)
    assert len(pipeline.stages.learner.tracker.table) == 4
    assert [clusters[f"tcp/{7000 + n}"].counts is None for n in range(1, 5)] == [True, True, False, False]


@pytest.mark.parametrize("query", [Query(granularity=0.2), Query(granularity=4), Query(method="paper")])
def test_other_groupings_have_distinct_labels_and_claim_no_counts_for_a_part(query):
    flows = one_way(background(0, HOUR, 4000))
    view = view_of(*dealt(flows, 2))
    timeline, whole = view.timeline(), {cluster.id: cluster for cluster in view.clusters().clusters}
    clusters = view.clusters(query).clusters
    assert len({c.title for c in clusters}) == len({c.label for c in clusters}) == len(clusters)
    assert {item.cluster for item in view.micro_clusters(query).items} <= {-1, *(c.id for c in clusters)}
    assert sum(cluster.share for cluster in clusters) <= 1 + 1e-9
    if query.granularity > 1:
        assert len(clusters) > len(whole)
        for part in (cluster for cluster in clusters if cluster.part_of is not None):
            assert (part.counts, part.typical.sources, part.traffic) == (
                None,
                [],
                whole[part.part_of].traffic,
            )
    elif query.granularity < 1:
        assert sum(c.counts.flows for c in clusters) == sum(c.counts.flows for c in whole.values())
    assert view_of(*view.pipelines.values()).timeline() == timeline == view.timeline()


def test_a_name_given_to_any_partitions_id_shows_everywhere():
    pipelines = dealt(background(0, HOUR, 4000), 2)
    plain = view_of(*pipelines)
    pooled, other = plain.ids_of(by_title(plain)["HTTPS"].id)
    view = view_of(*pipelines, names={other: "DNS"})
    assert {c.id: c.title for c in view.clusters().clusters}[pooled] == "DNS"
    assert len(by_title(view)) == 2
    assert [view.clusters(Query(number)).clusters[0].name for number in (0, 1)] == ["DNS"] * 2
    assert {entry.name for entry in (*view.events(), *view.timeline().series) if entry.cluster == pooled} == {
        "DNS"
    }


def test_a_hosts_services_lead_to_its_clusters():
    others = service(np.arange(20_000, 21_000), 0, HOUR, 1000), probes(514, 0, HOUR, 999, proto=UDP)
    view = view_of(taken(in_order(background(0, HOUR, 3000), probes(443, 0, HOUR, 998), *others)))
    assert {found.title for found in view.clusters_of([(6, 443), (17, 514)])} == {
        "HTTPS",
        "Syslog, unanswered",
    }
    assert [found.title for found in view.clusters_of([(6, 20_007), (47, 0)])] == ["tcp on many ports"]


def test_state_does_not_depend_on_batches_through_births_and_deaths():
    flows = in_order(
        background(0, 8 * HOUR, 5000), probes(80, HOUR, 30, 2500), probes(80, 7 * HOUR, 30, 2400)
    )
    broken = Pipeline(StreamOptions(), "flows", 0)
    for part in np.array_split(flows, 11):
        view_of(taken(part, broken)).clusters()
        broken = Pipeline.from_state(archive.unpack(archive.pack(broken.state())))
    assert archive.pack(broken.stages.learner.state()) == archive.pack(taken(flows).stages.learner.state())


def test_a_real_day_has_few_clusters_with_distinct_labels_and_few_events(public_data):
    pipeline = Pipeline(StreamOptions(), "flows", 0)
    for batch in read_batches([public_data / "flows" / "ctu-011.conn.log.gz"], pipeline.options):
        pipeline.process(batch)
    view = view_of(pipeline)
    clusters = view.clusters(ended=True).clusters
    assert 5 <= len({cluster.label for cluster in clusters}) == len(clusters) <= 20
    assert len(view.events()) <= 2 * len(clusters)
    assert sum(cluster.counts.flows for cluster in clusters if cluster.counts) > 0.9 * pipeline.tally.accepted


@pytest.mark.parametrize("granularity", [2, 10])
@pytest.mark.parametrize("partitions", [1, 3])
def test_a_finer_granularity_divides_by_sizes_and_never_into_parts_that_read_alike(granularity, partitions):
    ports = np.random.default_rng(0).choice([21, 23, 80, 135, 445, 1433, 3389, 5900, 8080, 27017], 6000)
    web = (service(443, 0, HOUR, 3000 + n, sent, 9000, 0.1) for n, sent in enumerate((2000, 7000)))
    view = view_of(*dealt(in_order(probes(ports, 0, HOUR, 6000), *web), partitions))
    titles = list(by_title(view, query=Query(granularity=granularity)))
    assert [title for title in titles if "unanswered" in title] == ["tcp on many ports, unanswered"]
    assert sum(title.startswith("HTTPS") for title in titles) >= 2
