"""Many short connections of one size to a service: passwords are being tried."""

from dataclasses import replace

import numpy as np

from densewatch.arrays import Floats
from densewatch.findings import Severity
from densewatch.hosts.conversation import Fact
from densewatch.hosts.excess import Excess
from densewatch.hosts.measure import Measure, Selection
from densewatch.hosts.pauses import FULL_DAY
from densewatch.hosts.profiles import HOUR
from densewatch.hosts.rhythm import ALIKE_STREAK
from densewatch.hosts.totals import Totals
from densewatch.hosts.wording import count_text

_LONGEST_SECONDS, _LARGEST_BYTES, _POLL_SECONDS = 60.0, 20_000, 50.0
_FLOOR = 20


def _tries(tries: Selection) -> Floats:
    is_small = tries["up_bytes"] + tries["down_bytes"] < _LARGEST_BYTES
    polls_mail = tries.has(Fact.RHYTHMIC) & tries.has(Fact.EVERYDAY) & tries.has(Fact.LOGIN)
    polls_mail &= tries["streak_seconds"] > _POLL_SECONDS * tries["streak"]
    return np.where(is_small & (tries.seconds < _LONGEST_SECONDS) & ~polls_mail, 1.0, -1.0)


def _repeaters(tries: Selection) -> Floats:
    """Each counts once, when its streak begins."""
    return np.where(tries["streak"] == ALIKE_STREAK, _tries(tries), -1.0)


def _sentence(totals: Totals) -> str:
    tries = count_text(totals.connections, "short connection")
    return f"{totals.source} made {tries} of like size to {totals.target} on {totals.service} {totals.during}"


def _sprayed(totals: Totals) -> str:
    target = f"{totals.target} on {totals.service}"
    return f"{totals.source} each repeated one short request to {target} {totals.during}"


def _from_outside(excess: Excess) -> Severity:
    """Logins that face the Internet are tried all day. There, only far more than ever before is news."""
    from_the_start = excess.born < HOUR and excess.peers > 2
    is_routine = from_the_start or excess.earlier_episodes >= 2 or excess.usual >= _FLOOR / 4
    is_news = excess.age > FULL_DAY and excess.level >= max(10 * _FLOOR, 3 * excess.record)
    return "info" if is_routine and not is_news else "warning"


def _many(totals: Totals) -> str:
    tries = count_text(totals.connections, "short connection")
    return f"{totals.source} made {tries} to {totals.target} on {totals.service} {totals.during}"


def _unless_always_tried(excess: Excess) -> Severity:
    is_news = excess.age > FULL_DAY and excess.ratio >= 2 and excess.level >= 3 * excess.record
    return "warning" if is_news or not (excess.earlier_episodes or excess.watched_from < 2 * HOUR) else "info"


def _unless_crawled(excess: Excess) -> Severity:
    """A crawler asks a public server for like pages too, but it is soon done."""
    is_brief = excess.ratio < 3 and excess.seconds < HOUR
    return "info" if is_brief and not excess.first["facts"] & Fact.PRIVATE_SERVER else "warning"


_LOGINS = Measure(
    rule="guessing",
    name="logins",
    counts="short connections of like size",
    unit="an hour",
    needs=Fact.CLIENT_OURS | Fact.ALIKE | Fact.LOGIN,
    amount=_tries,
    peer="address",
    by_service=True,
    lead_in=ALIKE_STREAK,
    floor=_FLOOR,
    sentence=_sentence,
    severity=lambda _excess: "warning",
)
_REQUESTS = replace(
    _LOGINS,
    name="requests",
    needs=Fact.CLIENT_OURS | Fact.INSIDE | Fact.ALIKE | Fact.TCP,
    unless=Fact.LOGIN | Fact.DNS,
    floor=12 * _FLOOR,  # programs repeat web requests all the time
)
_INBOUND = Fact.SERVER_OURS | Fact.INBOUND | Fact.ALIKE

MEASURES = (
    replace(
        _LOGINS,
        name="any_login",
        counts="short connections to a login from outside",
        needs=Fact.INBOUND | Fact.ANSWERED | Fact.OPENS | Fact.REMOTE_ADMIN,
        part="server",
        host="any",
        peer="any",
        lead_in=0,
        floor=10 * _FLOOR,
        sentence=_many,
        severity=_unless_always_tried,
        shared_by="block",
    ),
    _LOGINS,
    _REQUESTS,
    replace(
        _LOGINS,
        name="logins_in",
        needs=_INBOUND | Fact.LOGIN,
        part="server",
        peer="any",
        severity=_from_outside,
    ),
    replace(
        _REQUESTS,
        name="requests_in",
        needs=_INBOUND | Fact.TCP,
        part="server",
        peer="any",
        severity=_unless_crawled,
    ),
    replace(
        _REQUESTS,
        name="spraying",
        counts="outside hosts that repeat one request",
        needs=_INBOUND | Fact.TCP,
        amount=_repeaters,
        part="server",
        peer="any",
        floor=30,
        wait=FULL_DAY,
        sentence=_sprayed,
    ),
)
