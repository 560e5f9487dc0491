import json

import pytest

from densewatch.api import scoring
from densewatch.demo.traffic import normal_traffic
from densewatch.state.directory import StateDirectory
from tests.alerts.examples import START
from tests.api.service import SCANNER, messages_of, serving, work_through

USUAL = [json.loads(message) for message in messages_of(normal_traffic(START + 1800, 10, 10, seed=1))]
ODD = USUAL[0] | {"proto": 47, "bytes": 10**12, "packets": 10**9, "duration": 80_000}


def every_page(api, path, limit, **parameters):
    items, cursor = [], ""
    while cursor is not None:
        page = api.get(path, params=parameters | {"limit": limit, "cursor": cursor}).raise_for_status().json()
        assert len(page["items"]) <= limit
        items, cursor = items + page["items"], page["next_cursor"]
    return items


def as_goflow2(flow):
    return {
        "type": "NETFLOW_V9",
        "time_flow_start_ns": int(flow["time"] * 1e9),
        "time_flow_end_ns": int((flow["time"] + flow["duration"]) * 1e9),
        "sampling_rate": 1,
    } | {
        name: flow[name] or 0
        for name in ("src_addr", "dst_addr", "src_port", "dst_port", "proto", "bytes", "packets")
    }


def test_clusters_cover_the_topic_or_one_partition(api):
    whole = api.get("/v1/topics/flows/clusters").json()
    one = api.get("/v1/topics/flows/clusters?partition=1").json()
    assert (whole["partitions"], whole["missing"], one["partitions"]) == ([0, 1], [], [1])
    assert any("443" in cluster["label"] for cluster in whole["clusters"])
    assert api.get("/v1/topics/flows/clusters?method=paper").json()["method"] == "paper"


def test_a_past_moment_answers_from_history(api):
    history = api.get("/v1/topics/flows/timeline").json()["history"]
    moment = history[len(history) // 2]
    assert api.get("/v1/topics/flows/clusters", params={"at": moment}).json()["at"] == moment


def test_a_partition_whose_history_does_not_reach_back_is_missing(worked_state):
    moment = worked_state.partition("flows", 0).history.moments()[-2]
    worked_state.partition("flows", 1).history.clear()  # as on a sidecar that began to mirror just now
    with serving(worked_state) as api:
        past, own = (
            api.get(f"/v1/topics/flows/clusters?at={moment}{more}").json() for more in ("", "&partition=0")
        )
    assert (past["partitions"], past["missing"], own["missing"]) == ([0], [1], [])


@pytest.mark.parametrize(
    ("path", "limit"),
    [("/v1/topics/flows/micro-clusters", 50), ("/v1/topics/flows/events", 2), ("/v1/topics", 1)],
)
def test_pages_add_up_to_the_list(api, path, limit):
    whole = api.get(path).json()["items"]
    assert len(whole) > limit
    assert every_page(api, path, limit) == whole


@pytest.mark.parametrize(
    ("path", "status", "hint"),
    [
        ("/v1/topics/nope/clusters", 404, "/v1/topics"),
        ("/v1/topics/%2E%2E/clusters", 404, "/v1/topics"),
        ("/v1/topics/flows/clusters?partition=9", 404, "/v1/partitions"),
        ("/v1/topics/flows/clusters?method=magic", 422, "hierarchical"),
        ("/v1/topics/flows/clusters?granularity=nan", 422, "granularity"),
        ("/v1/topics/flows/clusters?at=yesterday", 422, "ISO 8601"),
        ("/v1/topics/flows/events?cursor=x", 422, "next_cursor"),
    ],
)
def test_a_wrong_query_says_what_to_do(api, path, status, hint):
    response = api.get(path)
    assert (response.status_code, hint in response.json()["detail"]) == (status, True)


def test_scoring_tells_odd_from_usual_and_learns_nothing(api):
    before = api.get("/v1/topics/flows/micro-clusters").json()
    first, again = (api.post("/v1/topics/flows/score", json=[*USUAL, ODD]).json() for _ in range(2))
    *usual, odd = first["items"]
    assert odd["score"] > max(verdict["score"] for verdict in usual)
    assert (odd["cluster"], odd["p_value"] < 0.01) == (-1, True)
    known = {cluster["id"] for cluster in api.get("/v1/topics/flows/clusters").json()["clusters"]}
    assert sum(verdict["cluster"] in known for verdict in usual) > 0.8 * len(usual)
    assert (again, api.get("/v1/topics/flows/micro-clusters").json()) == (first, before)


@pytest.mark.parametrize(
    ("topic", "record", "other_spellings"),
    [("flows", ODD, []), ("points", {"x": 20.5, "y": 19}, [{"y": 19, "x": 20.5}, [20.5, 19], [[20.5, 19]]])],
)
def test_each_natural_body_gets_the_same_verdict(api, topic, record, other_spellings):
    path = f"/v1/topics/{topic}/score"
    expected = api.post(path, json=[record]).json()
    assert len(expected["items"]) == 1
    for body in (record, {"records": [record]}, *other_spellings):
        assert api.post(path, content=json.dumps(body, indent=2)).json() == expected


def test_json_lines_and_a_byte_order_mark_are_read(api):
    path, records = "/v1/topics/flows/score", [USUAL[0], ODD]
    expected = api.post(path, json=records).json()
    assert len(expected["items"]) == 2
    for body in ("\r\n".join(map(json.dumps, records)) + "\n\n", "\ufeff" + json.dumps(records)):
        assert api.post(path, content=body).json() == expected


def test_an_unusable_array_is_refused_for_its_own_fault(api):
    detail = api.post("/v1/topics/points/score", json=[[1e308, 1]]).json()["detail"]
    assert ("no record can be read" in detail, "Expected `object`" in detail) == (True, False)


def test_a_goflow2_topic_scores_its_own_feed_and_native_flows(state):
    flows = [json.loads(message) for message in messages_of(normal_traffic(START, 900, 5))]
    work_through(state, "routers", [json.dumps(as_goflow2(flow)).encode() for flow in flows])
    one_way = {
        name: value for name, value in ODD.items() if name not in ("rev_bytes", "rev_packets", "tcp_flags")
    }
    with serving(state) as api:
        own, native = (
            api.post("/v1/topics/routers/score", json=body).json() for body in (as_goflow2(ODD), one_way)
        )
    assert own["items"][0]["score"] == pytest.approx(native["items"][0]["score"])
    assert own["items"][0]["score"] > 0


def test_a_bad_record_costs_only_itself(api):
    scores = api.post("/v1/topics/flows/score", json=[ODD, ODD | {"src_addr": "nowhere"}, ODD]).json()
    assert [verdict["index"] for verdict in scores["items"]] == [0, 2]
    assert [refusal["index"] for refusal in scores["rejected"]] == [1]


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"\xff",
        b'"text"',
        b"[" * 100_000,
        b'{"records": 3}',
        b"[[1, 2, 3]]",
        b'{"a": NaN}',
        b"[{},{},{},{}]",
    ],
    ids=lambda body: repr(body[:16]),
)
@pytest.mark.parametrize("topic", ["flows", "points"])
def test_a_body_that_holds_no_record_of_the_topic_is_refused(api, topic, body):
    assert api.post(f"/v1/topics/{topic}/score", content=body).status_code == 422


def test_too_many_records_are_refused(api, monkeypatch):
    monkeypatch.setattr(scoring, "MOST_RECORDS", 2)
    assert "send fewer" in api.post("/v1/topics/flows/score", json=USUAL[:3]).json()["detail"]


def test_outliers_come_highest_first_and_in_pages(api):
    whole = api.get("/v1/topics/flows/outliers").json()["items"]
    assert (whole[0]["src_addr"], whole[0]["score"]) == (SCANNER, max(item["score"] for item in whole))
    assert every_page(api, "/v1/topics/flows/outliers", 70) == whole
    assert api.get("/v1/topics/points/outliers").json()["items"][0]["values"].keys() == {"x", "y"}


@pytest.mark.parametrize("topic", ["flows", "points"])
def test_a_name_shows_at_once_lasts_through_a_restart_and_can_be_removed(worked_state, topic):
    def largest(api):
        return api.get(f"/v1/topics/{topic}/clusters").json()["clusters"][0]

    with serving(worked_state) as api:
        before = largest(api)
        path = f"/v1/topics/{topic}/clusters/{before['id']}/name"
        assert api.put(path, content='{"name": " Büro <1> "}').status_code == 204
        assert largest(api) == before | {"name": "Büro <1>", "title": "Büro <1>"}
        for name in ("", " ", "a\nb", "x" * 101, 7):
            assert api.put(path, json={"name": name}).status_code == 422
        refusals = [
            api.put(f"/v1/topics/{topic}/clusters/{n}/name", json={"name": "a"}) for n in (999_000, 10**12)
        ]
        assert [refusal.status_code for refusal in refusals] == [404, 409]
    with serving(StateDirectory(worked_state.root)) as api:
        assert largest(api)["name"] == "Büro <1>"
        assert api.delete(path).status_code == 204
        assert largest(api) == before
