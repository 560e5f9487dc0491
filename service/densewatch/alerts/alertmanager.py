"""Keeps one Alertmanager instance in step with the alerts, through its API v2."""

import hashlib
import logging
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpx
import msgspec
from msgspec.structs import replace

from densewatch import archive
from densewatch.alerts.ecs import alert_link
from densewatch.alerts.store import AlertStore, Headline
from densewatch.alerts.times import iso
from densewatch.errors import SettingsError

log = logging.getLogger(__name__)

SETTLING_SECONDS = 3.0  # a new alert's id and severity change while the other partitions' findings arrive
RESEND_SECONDS = 15.0  # Alertmanager forgets its alerts when it restarts
VALID_SECONDS = 300.0  # if every sidecar dies, its alerts lapse after this
LEAST_FIRING_SECONDS = 60.0  # an alert that ends within Alertmanager's group_wait (30 s) notifies nobody
RESOLVED_SECONDS = 300.0  # how long the end of an alert is repeated
CATCH_UP_SECONDS = 86_400.0  # alerts that came and went in an outage are still sent, if no older than this
_FIRST_LOOK_BACK_SECONDS = 600.0
_MOST_ALERTS, _PER_POST = 10_000, 200
_LABELLED = ("rule", "host", "zone")
_ANNOTATED = ("summary", "name", "src_addr", "dst_addr", "flows", "first_seen", "last_seen")


class Notice(msgspec.Struct, frozen=True):
    """What the instance was told of one set of labels. Times are wall-clock, except `last_seen`."""

    labels: dict[str, str]
    last_seen: float
    started_at: float | None  # None if it was hidden before it could be sent
    ended_at: float | None = None


class Ledger(msgspec.Struct):
    """Stored, so that a restarted sidecar neither repeats old alerts nor leaves ended ones firing."""

    since: float
    notices: dict[str, Notice] = {}


class Alertmanager:
    def __init__(
        self,
        url: str,
        store: AlertStore,
        folder: Path,
        public_url: str | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        address = _parse(url)
        self.name = str(address.copy_with(userinfo=b"", query=None))  # without its secrets
        self.outcomes = Counter({"delivered": 0, "failed": 0})
        self.problem: str | None = None
        self._store, self._public_url, self._clock = store, public_url, clock
        path = address.path.rstrip("/").removesuffix("/api/v2/alerts") + "/api/v2/alerts"
        # Credentials leave the URL, which httpx logs.
        self._url = address.copy_with(userinfo=b"", path=path)
        self._client = httpx.Client(auth=(address.username, address.password) if address.userinfo else None)
        self._path = folder / f"alertmanager-{hashlib.sha256(self.name.encode()).hexdigest()[:16]}.json"
        self._resend_at = 0.0
        self._first_listed_at: dict[int, float] = {}
        try:
            self._ledger = msgspec.json.decode(self._path.read_bytes(), type=Ledger)
        except (FileNotFoundError, msgspec.DecodeError, UnicodeError):
            self._ledger = Ledger(since=clock() - _FIRST_LOOK_BACK_SECONDS)

    def deliver(self) -> None:
        """Post what has changed, and from time to time everything."""
        now, told = self._clock(), self._ledger.notices
        notices, resending = self._notices(now), now >= self._resend_at or self.problem is not None
        if self._store.rebuilding:
            return  # or the alerts that are not back yet would resolve
        due = [
            notice
            for key, notice in notices.items()
            if notice.started_at is not None
            and (notice != told.get(key) or (resending and now - (notice.ended_at or now) < RESOLVED_SECONDS))
        ]
        if (due or resending) and not self._post(due, now):
            notices = told | {key: notice for key, notice in notices.items() if notice.started_at is None}
        elif resending:
            self._resend_at = now + RESEND_SECONDS
        if notices != told or not self._path.exists():
            self._ledger.notices = notices
            archive.write_atomically(self._path, msgspec.json.encode(self._ledger), durable=False)

    def close(self) -> None:
        self._client.close()

    def _notices(self, now: float) -> dict[str, Notice]:
        """What the instance should now have been told."""
        told, notices = self._ledger.notices, {}
        alerts = self._store.headlines(max(self._ledger.since, now - CATCH_UP_SECONDS), _MOST_ALERTS)
        self._first_listed_at = {
            alert.incident: self._first_listed_at.get(alert.incident, now) for alert in alerts
        }
        current = {_key(alert): alert for alert in alerts}
        # What takes over from a firing alert must not wait, or the incident would resolve and fire again.
        successors = {
            self._store.incident_of(notice.labels["alert_id"])
            for key, notice in told.items()
            if key not in current and notice.ended_at is None
        }
        for key, alert in current.items():
            settled = (
                alert.incident in successors
                or now - self._first_listed_at[alert.incident] >= SETTLING_SECONDS
            )
            if key in told or settled:
                notices[key] = self._next_notice(alert, told.get(key), now)
        # These were superseded or deleted, or changed a label, which makes another alert of them.
        for key, notice in told.items():
            if key not in notices and now - (notice.ended_at or now) < RESOLVED_SECONDS:
                notices[key] = replace(notice, ended_at=notice.ended_at or now)
        return notices

    def _next_notice(self, alert: Headline, told: Notice | None, now: float) -> Notice:
        hidden = alert.state in ("accepted", "silenced")
        if told is None or (told.ended_at is not None and alert.state == "open"):
            return Notice(self._labels(alert), alert.last_seen, *((None, now) if hidden else (now, None)))
        if told.ended_at is not None:
            return told
        over = hidden or (
            alert.state == "resolved" and now - (told.started_at or now) >= LEAST_FIRING_SECONDS
        )
        return replace(told, last_seen=alert.last_seen, ended_at=now if over else None)

    def _labels(self, alert: Headline) -> dict[str, str]:
        document = msgspec.json.decode(self._store.document(alert.id) or b"{}")
        return {
            "alertname": "DensewatchTraffic",
            "alert_id": alert.id,
            **{name: getattr(alert, name) for name in ("topic", "kind", "severity", "rules")},
            **{name: document[name] for name in _LABELLED if document.get(name)},
        }

    def _post(self, notices: list[Notice], now: float) -> bool:
        try:
            # An empty post costs nothing, and shows a wrong address before the first alert needs it.
            for start in range(0, len(notices) or 1, _PER_POST):
                body = [self._payload(notice, now) for notice in notices[start : start + _PER_POST]]
                self._client.post(self._url, json=body).raise_for_status()
        except httpx.HTTPError as error:
            refused = isinstance(error, httpx.HTTPStatusError) and f"it answers {error.response.status_code}"
            problem = f"cannot deliver alerts to {self.name}: {refused or error}"
            if self.problem is None:
                log.warning("%s; retrying", problem)
            self.problem = problem
            self.outcomes["failed"] += 1
            return False
        if self.problem is not None:
            log.info("delivering alerts to %s again", self.name)
        self.problem = None
        self.outcomes["delivered"] += 1
        return True

    def _payload(self, notice: Notice, now: float) -> dict[str, Any]:
        alert_id = notice.labels["alert_id"]
        alert = msgspec.json.decode(self._store.document(alert_id) or b"{}")
        payload = {
            "labels": notice.labels,
            "annotations": {name: str(alert[name]) for name in _ANNOTATED if alert.get(name) is not None},
            "startsAt": iso(notice.started_at or now),
            "endsAt": iso(notice.ended_at or now + VALID_SECONDS),
        }
        if link := alert_link(self._public_url, alert_id):
            payload["generatorURL"] = link
        return payload


def _key(alert: Headline) -> str:
    """What notifies again when it changes. A new release or a new inventory must change none of it."""
    joined = f" {alert.rules}" if "," in alert.rules else ""
    return f"{alert.id} {alert.kind} {alert.severity}{joined}"


def _parse(url: str) -> httpx.URL:
    try:
        address = httpx.URL(url)
    except httpx.InvalidURL:
        address = httpx.URL()
    if address.scheme not in ("http", "https") or not address.host:
        # The value may hold a password, so it is not repeated.
        raise SettingsError("each Alertmanager must be a URL such as http://alertmanager:9093")
    return address
