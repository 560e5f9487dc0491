import csv
import json
import re

import numpy as np
import pytest

from densewatch.analysis.run import analyze_files
from densewatch.demo.incidents import ipv4
from densewatch.pipeline.options import StreamOptions
from densewatch.state.directory import StateDirectory
from tests.api.network import DESK, FLOWS, INVENTORY, MAIL, SCAN, work
from tests.api.service import messages_of, serving

TOPIC = "/v1/topics/flows"


@pytest.fixture(scope="module", params=[1, 2], ids=["one shard", "two shards"])
def hosts_api(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hosts")
    (folder / "names.csv").write_text(INVENTORY, "utf-8")
    state = work(StateDirectory(folder / "state"), host_shards=request.param)
    with serving(state, inventory=folder / "names.csv") as client:
        yield client


def addresses(api, **query):
    return sorted(host["address"] for host in api.get(f"{TOPIC}/hosts", params=query).json()["items"])


def test_pages_list_each_host_once_with_the_busiest_first(hosts_api):
    whole, paged, cursor = hosts_api.get(f"{TOPIC}/hosts").json(), [], ""
    while cursor is not None:
        page = hosts_api.get(f"{TOPIC}/hosts", params={"limit": 5, "cursor": cursor}).json()
        paged, cursor = paged + page["items"], page["next_cursor"]
    assert paged == whole["items"] == sorted(paged, key=lambda host: -host["flows"])
    assert whole["total"] == len(paged) >= 22


def test_filters_and_the_search(hosts_api):
    cameras = [f"10.0.2.{n}" for n in range(1, 9)]
    for query in ({"cidr": "10.0.2.0/24"}, {"name": "CAMÉRA"}, {"q": "10.0.2."}, {"q": " 10.0.2.0/28"}):
        assert addresses(hosts_api, **query) == cameras
    assert addresses(hosts_api, q=DESK) == [DESK]
    assert addresses(hosts_api, q="mail s") == addresses(hosts_api, role=-1, name="mail") == [MAIL]
    assert addresses(hosts_api, cidr="2001:db8::/32") == addresses(hosts_api, role=999) == []


def test_a_host_is_described_as_its_flows_were(hosts_api):
    host, own = hosts_api.get(f"{TOPIC}/hosts/{DESK}").json(), FLOWS[FLOWS["src_lo"] == ipv4(DESK)]
    totals = len(own), own["bytes"].sum(), own["rev_bytes"].sum()
    assert (host["flows"], host["bytes_sent"], host["bytes_received"]) == totals
    assert (sum(host["activity"]["flows"]), sum(host["activity"]["bytes"])) == (totals[0], sum(totals[1:]))
    used = [(one["title"], one["scope"], one["role_share"]) for one in host["services_used"]]
    assert (used, host["services_offered"]) == ([("IMAPS", "inside", 1), ("HTTPS", "outside", 1)], [])
    mail, web = host["conversations"]["top"]
    assert (mail["name"], mail["home"], mail["users"], mail["period"]) == ("Mail Server", True, 12, None)
    assert (web["home"], web["users"], web["period"]) == (False, 12, pytest.approx(120, rel=0.05))
    assert sorted([DESK, *(peer["address"] for peer in host["peers"])]) == addresses(
        hosts_api, role=host["role"]
    )
    assert {"IMAPS", "HTTPS"} <= {cluster["title"] for cluster in host["clusters"]}

    server = hosts_api.get(f"{TOPIC}/hosts/{MAIL}").json()
    assert (server["zone"], server["role"], server["peers"]) == ("servers", -1, [])
    assert [(one["port"], one["peers"]) for one in server["services_offered"]] == [(993, 12)]
    (same,) = (one for one in server["conversations"]["top"] if one["peer"] == DESK)
    assert (same["direction"], same["bytes_sent"]) == ("in", mail["bytes_received"])


def test_a_host_has_its_own_alerts_and_silences(hosts_api):
    for silence in ({"host": "10.0.1.5", "rule": "beacon"}, {"host": "10.0.1.5", "topic": "other"}):
        hosts_api.post("/v1/silences", json=silence).raise_for_status()
    scanner, other = (hosts_api.get(f"{TOPIC}/hosts/{address}").json() for address in ("10.0.1.5", DESK))
    assert [alert["rule"] for alert in scanner["alerts"]] == ["scan"]
    assert [silence["rule"] for silence in scanner["silences"]] == ["beacon"]
    assert other["alerts"] == other["silences"] == []


def test_roles_hold_every_host_once_and_links_every_answered_flow(hosts_api):
    roles = hosts_api.get(f"{TOPIC}/roles").json()
    assert sum(role["size"] for role in roles["items"]) + roles["unassigned"] == len(addresses(hosts_api))
    assert len({role["title"] for role in roles["items"]}) == len(roles["items"])
    assert sum(role["size"] for role in roles["items"] if role["label"].startswith("Uses RTSP")) == 8
    for port, outside in ((993, False), (443, True)):
        links = [link for link in roles["links"] if link["services"][0]["port"] == port]
        assert {link["target"] is None for link in links} == {outside}
        flows = np.count_nonzero(FLOWS["dst_port"] == port) - np.count_nonzero(SCAN["dst_port"] == port)
        assert sum(link["flows"] for link in links) == flows


def test_a_role_can_be_named_and_unnamed(hosts_api):
    def title():
        return hosts_api.get(f"{TOPIC}/hosts/{DESK}").json()["role_title"]

    role, label = hosts_api.get(f"{TOPIC}/hosts/{DESK}").json()["role"], title()
    assert hosts_api.put(f"{TOPIC}/roles/{role}/name", json={"name": "Desks"}).status_code == 204
    assert title() == "Desks"
    assert hosts_api.delete(f"{TOPIC}/roles/{role}/name").status_code == 204
    assert title() == label
    assert hosts_api.put(f"{TOPIC}/roles/999/name", json={"name": "None"}).status_code == 404


@pytest.mark.parametrize(
    ("path", "status"),
    [
        (f"{TOPIC}/hosts/198.18.0.1", 404),
        (f"{TOPIC}/hosts/fe80::1%25eth0", 404),
        (f"{TOPIC}/hosts/printer", 422),
        (f"{TOPIC}/hosts?cidr=10.0.0/99", 422),
        (f"{TOPIC}/hosts?cursor=x", 422),
        (f"{TOPIC}/hosts?zone=iot", 422),
        ("/v1/topics/unknown/roles", 404),
    ],
)
def test_wrong_requests(hosts_api, path, status):
    assert hosts_api.get(path).status_code == status


def test_vectors_have_no_hosts(api):
    assert api.get("/v1/topics/points/hosts").json() == {"items": [], "total": 0, "next_cursor": None}
    assert api.get("/v1/topics/points/roles").json() == {"items": [], "unassigned": 0, "links": []}
    assert api.get(f"/v1/topics/points/hosts/{DESK}").status_code == 404


def test_a_new_checkpoint_is_shown_and_flows_without_times_get_no_dates(state):
    untimed = FLOWS[:500].copy()
    untimed["time"] = np.nan
    with serving(work(state, untimed)) as api:
        host = api.get(f"{TOPIC}/hosts/{DESK}").json()
        assert (host["first_seen"], host["activity"]["times"]) == (None, [])
        work(state)
        assert api.get(f"{TOPIC}/hosts/{DESK}").json()["first_seen"]


def test_analyze_writes_the_hosts_that_the_api_lists(hosts_api, tmp_path):
    (tmp_path / "flows.json").write_bytes(b"\n".join(messages_of(FLOWS)))
    (tmp_path / "names.csv").write_text(INVENTORY, "utf-8")
    analyze_files([tmp_path / "flows.json"], StreamOptions(), tmp_path, inventory=tmp_path / "names.csv")
    with (tmp_path / "hosts.csv").open(encoding="utf-8") as file:
        rows = {row["address"]: row for row in csv.DictReader(file)}
    listed = hosts_api.get(f"{TOPIC}/hosts").json()["items"]
    assert {a: int(row["flows"]) for a, row in rows.items()} == {h["address"]: h["flows"] for h in listed}
    assert (rows["10.0.2.1"]["name"], rows[MAIL]["role"]) == ("'=Caméra", "-1")
    saved = json.loads(
        re.search(r'id="saved">(.*?)</script>', (tmp_path / "report.html").read_text("utf-8"))[1]
    )
    assert next(iter(saved["host"])) == "10.0.1.5"
    assert saved["host"][DESK].keys() == hosts_api.get(f"{TOPIC}/hosts/{DESK}").json().keys()
    assert [role["size"] for role in saved["roles"]["items"]] == [12, 8]
