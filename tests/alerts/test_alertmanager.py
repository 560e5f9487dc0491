import json
import logging
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from densewatch.alerts import alertmanager as delivery
from densewatch.alerts.alertmanager import Alertmanager
from densewatch.alerts.store import AlertStore
from densewatch.errors import SettingsError
from densewatch.hosts.inventory import InventoryFile
from densewatch.pipeline.commands import Silence, Undo
from tests.alerts.examples import episode, eventually, finding, listed, report
from tests.support.programs import free_port
from tests.support.servers import alertmanager


@pytest.fixture(autouse=True)
def _no_settling(monkeypatch):
    monkeypatch.setattr(delivery, "SETTLING_SECONDS", 0)


@pytest.fixture
def receiver():
    """A server that keeps the headers and the JSON of what is posted to it."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.posts.append(
                (self.headers, json.loads(self.rfile.read(int(self.headers["content-length"]))))
            )
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.status = [], 200
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def sender(state, store, port):
    return Alertmanager(f"http://127.0.0.1:{port}", store, state.root, "https://watch.example/")


def firing(instance):
    return instance.get("/api/v2/alerts").json()


def test_an_alert_from_old_flows_notifies_and_then_resolves(
    add, store, state, sender, port, receiver, monkeypatch
):
    with alertmanager(state.root, port, f"http://127.0.0.1:{receiver.server_port}/") as instance:
        add(finding(evidence=3))
        sender.deliver()
        [alert], [sent] = listed(store), firing(instance)
        assert sent["labels"]["alert_id"] == alert["id"]
        assert sent["annotations"]["summary"] == alert["summary"]
        assert sent["generatorURL"] == f"https://watch.example/#alert={alert['id']}"
        eventually(lambda: receiver.posts)

        monkeypatch.setattr(delivery, "LEAST_FIRING_SECONDS", 0)
        report(state, at=2000)
        store.catch_up()
        sender.deliver()
        assert firing(instance) == []
        eventually(lambda: len(receiver.posts) == 2)
        assert [body["status"] for _, body in receiver.posts] == ["firing", "resolved"]


def test_growth_escalation_and_merging_leave_one_alert_firing(add, store, state, sender, port):
    with alertmanager(state.root, port) as instance:
        for step in (finding(1000), finding(1010, evidence=0), finding(1020, evidence=99), finding(500)):
            add(step)
            sender.deliver()
            [alert], [sent] = listed(store), firing(instance)
            assert (sent["labels"]["alert_id"], sent["labels"]["severity"]) == (
                alert["id"],
                alert["severity"],
            )
            assert sent["annotations"]["flows"] == str(alert["flows"])


def test_a_young_alert_fires_once_although_its_id_and_severity_change(
    add, store, state, clock, receiver, monkeypatch
):
    monkeypatch.setattr(delivery, "SETTLING_SECONDS", 60)
    sender = Alertmanager(f"http://127.0.0.1:{receiver.server_port}", store, state.root, clock=clock)
    for clock.ahead, step in (
        (0, finding(100)),
        (30, finding(99, partition=1)),
        (61, finding(98, evidence=99)),
    ):
        add(step)
        sender.deliver()
    [alert], [sent] = listed(store), [sent["labels"] for _, body in receiver.posts for sent in body]
    assert (sent["alert_id"], sent["severity"]) == (alert["id"], "critical")


@pytest.mark.parametrize("deferred", [False, True])
@pytest.mark.parametrize("other_has_fired", [False, True])
@pytest.mark.parametrize("other_at", [-1500, 1500])
def test_a_merge_leaves_no_gap_and_fires_no_ended_id_again(
    add, store, state, clock, port, monkeypatch, other_at, other_has_fired, deferred
):
    monkeypatch.setattr(delivery, "SETTLING_SECONDS", 60)
    monkeypatch.setattr("densewatch.alerts.store._DEFER_FACTOR", 1e9 * deferred)
    clock.ahead = -200  # Alertmanager takes an alert that ends in its future for firing
    sender = Alertmanager(f"http://127.0.0.1:{port}", store, state.root, clock=clock)
    with alertmanager(state.root, port) as instance:

        def firing_after(seconds):
            clock.ahead += seconds
            sender.deliver()
            return [sent["labels"]["alert_id"] for sent in firing(instance)]

        add(finding(0))
        assert (len(firing_after(0)), len(firing_after(61))) == (0, 1)
        state.journal.add_findings([finding(other_at), finding(other_at + 1)])
        store.advance()
        sender.deliver()
        assert len(firing_after(61 * other_has_fired)) == 1 + other_has_fired
        state.journal.add_findings([finding(other_at / 2)])
        store.advance()
        at_once = firing_after(0)
        store.catch_up()
        [merged] = listed(store)
        assert at_once == firing_after(61) == [merged["id"]]


def test_silencing_and_accepting_end_it_at_once(add, store, state, sender, port, clock):
    silence = Silence(expires=clock() + 60, port=22)
    with alertmanager(state.root, port) as instance:
        for act, expected in (
            (lambda: add(finding()), 1),
            (lambda: store.submit(silence), 0),
            (lambda: store.submit(Undo.of(silence)), 1),
            (lambda: store.review([listed(store)[0]["id"]], "accepted"), 0),
        ):
            act()
            sender.deliver()
            assert len(firing(instance)) == expected


def test_what_came_and_went_in_an_outage_is_sent_unless_it_was_silenced(
    add, store, state, sender, port, clock
):
    silence = Silence(expires=clock() + 60, cidr="10.0.0.6/32")
    store.submit(silence)
    add(finding(), finding(src="10.0.0.6"))
    sender.deliver()
    assert "cannot deliver" in sender.problem
    report(state, at=2000)
    store.catch_up()
    store.submit(Undo.of(silence))
    assert [alert["state"] for alert in listed(store)] == ["resolved"] * 2
    with alertmanager(state.root, port) as instance:
        for _ in range(2):  # it keeps firing long enough to notify
            sender.deliver()
            assert [sent["annotations"]["src_addr"] for sent in firing(instance)] == ["10.0.0.5"]
    assert (sender.problem, sender.outcomes["failed"]) == (None, 1)


def test_a_restarted_alertmanager_is_told_again(add, store, state, port, clock):
    sender = Alertmanager(f"http://127.0.0.1:{port}/", store, state.root, clock=clock)
    add(finding())
    with alertmanager(state.root, port):
        sender.deliver()
    with alertmanager(state.root, port) as instance:
        for clock.ahead, expected in ((0, 0), (delivery.RESEND_SECONDS, 1)):
            sender.deliver()
            assert len(firing(instance)) == expected


def test_a_restarted_sidecar_does_not_repeat_what_has_ended(add, store, state, clock, receiver):
    url = f"http://127.0.0.1:{receiver.server_port}"
    report(state, at=2000)
    add(finding())
    for clock.ahead in (0, 100, 200, 1000):
        Alertmanager(url, store, state.root, clock=clock).deliver()
    [fired], [ended], [repeated], nothing = (body for _, body in receiver.posts)
    assert fired["startsAt"] == ended["startsAt"] < ended["endsAt"] < fired["endsAt"]
    assert (repeated, nothing) == (ended, [])


def test_alerts_do_not_resolve_while_their_file_is_rebuilt(add, store, state, sender, port):
    with alertmanager(state.root, port) as instance:
        for step in (lambda: add(finding()), (state.root / "alerts.sqlite").unlink, store.catch_up):
            step()
            sender.deliver()
            assert len(firing(instance)) == 1


def test_a_new_sidecar_does_not_announce_what_ended_before_it_began(store, state, clock, receiver):
    state.journal.add_dated_findings([(clock() - 3600, finding())])
    store.catch_up()
    assert [alert["state"] for alert in listed(store)] == ["resolved"]
    Alertmanager(f"http://127.0.0.1:{receiver.server_port}", store, state.root).deliver()
    assert [body for _, body in receiver.posts] == [[]]


def test_a_password_is_sent_but_never_shown(store, state, receiver, caplog):
    caplog.set_level(logging.DEBUG)
    receiver.status = 401
    store.catch_up()
    sender = Alertmanager(f"http://watch:hunter2@127.0.0.1:{receiver.server_port}", store, state.root)
    sender.deliver()
    assert receiver.posts[0][0]["authorization"] == "Basic d2F0Y2g6aHVudGVyMg=="
    assert "401" in sender.problem
    with pytest.raises(SettingsError) as refusal:
        Alertmanager("watch:hunter2@127.0.0.1", store, state.root)
    assert "hunter2" not in caplog.text + sender.problem + str(refusal.value)


def test_an_upgrade_does_not_notify_again_of_what_fired_before(add, store, state, clock, receiver):
    url = f"http://127.0.0.1:{receiver.server_port}"
    add(finding())
    [alert] = listed(store)
    Alertmanager(url, store, state.root).deliver()
    [ledger] = state.root.glob("alertmanager-*.json")
    labels = {
        "alertname": "DensewatchTraffic",
        "alert_id": alert["id"],
        "topic": "flows",
        "kind": "outliers",
        "severity": "info",
    }
    notices = {f"{alert['id']} outliers info": {"labels": labels, "last_seen": 0, "started_at": clock()}}
    ledger.write_text(json.dumps({"since": 0, "notices": notices}))  # as release 0.1.0 wrote it
    Alertmanager(url, store, state.root).deliver()
    assert [sent["labels"] for sent in receiver.posts[-1][1]] == [labels]


def test_operators_hear_of_a_warning_and_of_each_new_rule_but_not_of_info_or_history(state, port, receiver):
    (state.root / "inventory.csv").write_text("address,name,zone\n10.0.0.5,desk,office")
    store = AlertStore(state, inventory=InventoryFile(state.root / "inventory.csv"))
    sender = Alertmanager(f"http://127.0.0.1:{port}", store, state.root)

    def notified():
        alerts = [one for _, body in receiver.posts for one in body["alerts"] if one["status"] == "firing"]
        return {tuple(one["labels"][name] for name in ("host", "zone", "rules")) for one in alerts}

    with (
        closing(store),
        alertmanager(state.root, port, f"http://127.0.0.1:{receiver.server_port}/") as instance,
    ):
        state.journal.add_findings(
            [episode(host="10.0.0.6", severity="info"), episode(host="10.0.0.7", history=True)]
        )
        expected = set()
        for step, rules in ((episode(), "scan"), (episode(20, rule="guessing"), "guessing,scan")):
            state.journal.add_findings([step])
            store.catch_up()
            sender.deliver()
            expected.add(("10.0.0.5", "office", rules))
            eventually(lambda: notified() == expected)
            assert sorted(sent["labels"]["host"] for sent in firing(instance)) == ["10.0.0.5", "10.0.0.6"]
        assert len(listed(store)) == 3
