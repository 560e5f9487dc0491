import numpy as np
import pytest

from densewatch.hosts.activity import Activity
from densewatch.hosts.conversation import CONVERSATION, Fact
from densewatch.hosts.profiles import DAY, HOUR, Profiles

START = 20_000 * DAY


class Counter:
    def __init__(self):
        self.profiles = Profiles(0)
        self.hosts = self.profiles.tables.hosts
        self.activity = Activity(self.hosts)

    def add(self, hours, clients=1):
        """A conversation of 100 bytes at each of these hours after the start."""
        rows = np.zeros(len(hours), CONVERSATION)
        rows["age"] = np.multiply(hours, HOUR)
        rows["now"] = rows["start"] = rows["end"] = START + rows["age"]
        rows["client_lo"], rows["up_bytes"], rows["down_bytes"] = clients, 30, 70
        rows["facts"] = Fact.OUTBOUND | Fact.CLIENT_OURS | Fact.ANSWERED
        for part in self.activity.by_hour(rows):
            self.profiles.learn(part)
        return self

    def of(self, client=1):
        return self.activity.of(self.hosts.rows["a_lo"].tolist().index(client))


@pytest.mark.parametrize("seed", range(4))
def test_each_hour_has_what_was_counted_in_it_and_the_mean_of_earlier_days(seed):
    random, counter = np.random.default_rng(seed), Counter()
    hours = np.sort(random.uniform(0.5, random.uniform(30, 150), 6000))
    hours = hours[(hours < 20) | (hours >= 25)]  # an outage of the feed
    clients = random.integers(1, 2 + hours // 10)
    for part in np.array_split(np.arange(len(hours)), 13):
        counter.add(hours[part], clients[part])
    for client in np.unique(clients):
        own, last = hours[clients == client].astype(int), int(hours[-1])
        shown, counts = range(max(own[0], last - 47), last + 1), np.bincount(own, minlength=last + 1)
        earlier = [[h for h in range(hour - 24, own[0], -24) if not 20 <= h < 25] for hour in shown]
        found = counter.of(client)
        assert found.starts.tolist() == [START + hour * HOUR for hour in shown]
        assert found.counts.tolist() == [[counts[hour], 100 * counts[hour]] for hour in shown]
        usual = [counts[days].mean() if days else np.nan for days in earlier]
        assert found.usual[:, 0] == pytest.approx(usual, nan_ok=True, rel=1e-5)


def test_a_host_keeps_its_hours_when_others_are_forgotten_and_one_that_returns_starts_afresh():
    counter = Counter().add([0.1, 0.2, 0.3, 1.1, 1.2], [1, 2, 2, 1, 2])
    counter.hosts.keep(np.array([False, True]))
    for hours, own, other in (([1.5], [1], [2, 1]), ([2.5], [1, 1], [2, 1, 0])):
        counter.add(hours)
        assert (counter.of(1).counts[:, 0].tolist(), counter.of(2).counts[:, 0].tolist()) == (own, other)


def test_a_long_gap_and_a_corrected_date_leave_no_old_counts_under_new_hours():
    counter = Counter().add([0.5, 1.5, 1000.5])
    assert counter.of().counts[:, 0].tolist() == [0] * 47 + [1]
    found = counter.add([7.5, 8.5, 8.6]).of()
    assert (found.starts[0], found.counts[:, 0].tolist()) == (START + 7 * HOUR, [1, 2])
