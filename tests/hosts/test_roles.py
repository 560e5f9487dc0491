from dataclasses import replace

import numpy as np
import pytest

from densewatch import archive
from densewatch.demo.network import DAY, HOUR, Habit, HostGroup, company, simulate
from densewatch.demo.story import story
from densewatch.hosts.options import HostOptions
from densewatch.hosts.profiles import OFFERED, SIDE_SHIFT, USED_OUTSIDE
from densewatch.hosts.role_labels import labels
from densewatch.hosts.stage import HostStage
from tests.support.detection import Watch
from tests.support.roles import found_roles, role_agreement, true_roles

MONDAY = 1_797_206_400.0


def habit(server, port, every=900):
    return Habit((server, 1), port, every, 2000, 9000, 1)


BROWSING, MAIL, VIDEO = habit("198.18.0.1", 443), habit("10.0.0.2", 993), habit("10.0.0.3", 554)
DESKS, CAMERAS = HostGroup(("10.0.1.1", 12), (BROWSING, MAIL)), HostGroup(("10.0.2.1", 6), (VIDEO,))
SMALL = {"desks": DESKS, "cameras": CAMERAS}


def live(watch, network, day, days=1.0):
    return found_roles(watch.feed(simulate(network, MONDAY + day * DAY, days * DAY)).stage)


def test_a_company_falls_into_its_roles_and_keeps_them():
    network, watch = company(0.5), Watch()
    truth, before = true_roles(network, MONDAY + 3 * DAY), live(watch, network, 0, 2.1)
    after = live(watch, network, 2.1, 1)
    assert role_agreement(after, truth) > 0.9
    lasting = [address for address in truth if address in before]
    assert np.mean([before[address] == after[address] for address in lasting]) > 0.95


@pytest.mark.parametrize("hour", [0.3, 7.6, 12.35, 19.9])
def test_the_demos_printers_share_one_role(hour):
    _, history = next(story(MONDAY + hour * HOUR))
    roles = found_roles(Watch().feed(history).stage)
    assert len({roles[f"10.0.5.{number}"] for number in range(10, 16)}) == 1
    assert roles["10.0.5.10"] != -1


def test_the_first_roles_come_after_a_quarter_of_an_hour():
    busy = {
        name: replace(r, habits=tuple(replace(h, every=30) for h in r.habits)) for name, r in SMALL.items()
    }
    assert role_agreement(live(Watch(), busy, 0, 1000 / DAY), true_roles(busy, MONDAY)) == 1


def test_a_new_host_joins_its_role_before_the_next_clustering():
    watch = Watch()
    live(watch, SMALL, 0, 2.1)
    roles = live(
        watch, SMALL | {"new": HostGroup(("10.0.7.7", 1), (replace(VIDEO, every=120),))}, 2.1, 1 / 24
    )
    assert roles["10.0.7.7"] == roles["10.0.2.1"] != -1


def test_many_new_hosts_of_a_new_kind_bring_the_clustering_forward():
    watch = Watch()
    before = live(watch, SMALL, 0, 2.1)
    roles = live(
        watch, SMALL | {"new": HostGroup(("10.0.7.1", 8), (habit("10.0.0.9", 1883, 60),))}, 2.1, 1 / 24
    )
    (role,) = {roles[f"10.0.7.{n}"] for n in range(1, 9)}
    assert role not in {-1, *before.values()}


@pytest.mark.parametrize("infected", [1, 3])
@pytest.mark.parametrize("habits", [(BROWSING, MAIL), (habit("198.18.9.9", 4444), habit("10.0.0.2", 445))])
def test_hosts_that_change_keep_their_role_for_days_and_take_no_other_with_them(infected, habits):
    watch = Watch()
    before = live(watch, SMALL, 0, 8.1)
    changed = SMALL | {
        "infected": HostGroup(("10.0.2.1", infected), tuple(replace(h, every=60) for h in habits))
    }
    during = live(watch, changed, 8.1, 3)
    hosts = true_roles(SMALL, MONDAY)
    assert [during[address] for address in hosts] == [before[address] for address in hosts]
    after = live(watch, changed, 11.1, 5)
    assert after["10.0.2.1"] != before["10.0.2.1"]
    assert after["10.0.2.6"] == before["10.0.2.6"]


def test_a_few_servers_are_not_absorbed_by_thousands_of_desktops():
    quick = replace(BROWSING, every=100), replace(MAIL, every=100)
    network = {f"desks {n}": HostGroup((f"10.1.{n}.1", 250), quick) for n in range(8)}
    network["builders"] = HostGroup(("10.2.0.1", 4), (*quick, habit("10.0.0.8", 22, 100)))
    truth = {address: name[:5] for address, name in true_roles(network, MONDAY).items()}
    assert role_agreement(live(Watch(), network, 0, 1.1 / 24), truth) == 1


@pytest.mark.parametrize(("other", "kinds"), [("10.0.2.1", 2), ("10.0.1.101", 1)])
def test_kinds_that_overlap_are_told_apart_only_by_their_subnets(other, kinds):
    common = tuple(habit("10.0.0.2", port, 300) for port in range(1, 9))
    optional = tuple(replace(habit("10.0.0.2", port, 1500), share=0.5) for port in (20, 21))
    network = {
        "office": HostGroup(("10.0.1.1", 40), common + optional),
        "ward": HostGroup((other, 40), (*common, *optional, habit("10.0.0.4", 2598, 1300))),
    }
    roles = live(Watch(), network, 0, 8.1 / 24)
    assert len({roles[address] for address in true_roles(network, MONDAY)}) == kinds


@pytest.mark.parametrize("seed", range(12))
def test_odd_networks_describe_only_roles_that_have_members(seed):
    random, watch = np.random.default_rng(seed), Watch()
    for day in range(4):  # each day has other hosts and habits, down to none that is answered
        ports = random.integers(1, 2 + 30 * seed, (random.integers(1, 8), random.integers(1, 30)))
        habits = [
            [replace(habit("198.18.0.1", p, 20_000), received=day % 3 * 900) for p in own] for own in ports
        ]
        network = {
            n: HostGroup((f"10.0.{n}.1", random.integers(1, 4)), tuple(own)) for n, own in enumerate(habits)
        }
        roles = set(live(watch, network, day).values())
        assert roles - {-1} <= set(range(watch.stage.roles.serial))
        assert set(watch.stage.roles.services["role"].tolist()) <= roles


def test_hosts_that_differ_only_in_how_much_they_do_share_a_role():
    busy = HostGroup(("10.0.3.1", 4), (replace(BROWSING, every=5), replace(MAIL, every=2000)))
    other = HostGroup(("10.0.4.1", 4), (replace(BROWSING, every=2000), replace(MAIL, every=5)))
    roles = live(Watch(), {"busy": busy, "other": other, "cameras": CAMERAS}, 0, 4.1 / 24)
    assert roles["10.0.2.1"] != roles["10.0.3.1"] == roles["10.0.4.1"] != -1


def test_neither_batches_nor_a_restart_change_roles_or_activity():
    flows = simulate(
        SMALL | {"late": HostGroup(("10.0.7.1", 3), (VIDEO,), lifetime=5 * HOUR)}, MONDAY, 1.3 * DAY
    )
    whole, cut = Watch().feed(flows), Watch().feed(flows[:2000], block=77)
    stored, cut.stage = archive.pack(cut.stage.state()), HostStage(HostOptions(), "flows")
    cut.stage.restore(archive.unpack(stored))
    cut.feed(flows[2000:], block=501)
    assert found_roles(cut.stage) == found_roles(whole.stage)
    for part in ("roles", "activity"):
        assert archive.pack(cut.stage.state()[part]) == archive.pack(whole.stage.state()[part])


def test_no_id_is_used_by_two_shards_or_again_after_relearning():
    flows, ids = simulate(SMALL, MONDAY, 5 * HOUR), []
    for shard in range(2):
        watch = Watch()
        watch.stage = HostStage(HostOptions(host_shards=2), "flows", shard)
        ids.append(set(found_roles(watch.feed(flows).stage).values()) - {-1})
    watch.stage.relearn()
    ids.append(set(live(watch, SMALL, 0.25, 0.25).values()) - {-1})
    assert all(ids)
    assert len(set.union(*ids)) == sum(map(len, ids))


def test_labels_grow_until_they_differ():
    https, ssh, smb = (6 << 16 | port for port in (443, 22, 445))
    offered, outside = OFFERED << SIDE_SHIFT, USED_OUTSIDE << SIDE_SHIFT
    web = [offered | https, ssh]
    assert labels({0: [*web, smb], 1: [*web, outside | https], 2: [smb], 3: [smb], 4: []}) == {
        0: "Serves HTTPS; uses SSH, SMB",
        1: "Serves HTTPS; uses SSH, outside HTTPS",
        2: "Uses SMB (role 2)",
        3: "Uses SMB (role 3)",
        4: "Mixed",
    }
