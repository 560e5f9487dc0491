import numpy as np
import pytest

from densewatch.cli import files as commands
from densewatch.config import Settings
from densewatch.errors import BrokerError, InputError
from densewatch.feeds.files import Messages
from densewatch.flows.schema import HISTORY
from densewatch.kafka.replay import send
from tests.feeds.examples import decode, varied_flows
from tests.support.feed_writers import FILES, MESSAGES
from tests.worker.rig import Rig

pytestmark = pytest.mark.kafka
VALUES = [b"%d" % number for number in range(41)]


@pytest.fixture
def rig(kafka_broker, tmp_path):
    return Rig(kafka_broker, tmp_path, partitions=0)


def test_messages_are_dealt_in_order_round_the_partitions_of_a_new_topic(rig):
    pieces = [Messages(VALUES[:7], None), Messages([], None), Messages(VALUES[7:], None)]
    assert send(pieces, rig.options, rig.topic, partitions=3) == len(VALUES)
    assert [[m.value() for m in rig.read(rig.topic, n)] for n in range(3)] == [VALUES[n::3] for n in range(3)]


@pytest.mark.parametrize("pace", [{"rate": 80.0}, {"speed": 80.0}])
def test_pacing_spreads_messages_out_and_a_stray_time_does_not_stall_it(rig, pace):
    times = 1.7e9 + np.arange(len(VALUES))
    times[20] = 4e9
    send([Messages(VALUES, times)], rig.options, rig.topic, **pace)
    sent_at = [message.timestamp()[1] / 1000 for message in rig.read(rig.topic)]
    assert 0.3 < sent_at[-1] - sent_at[0] < 30


def test_untimed_records_cannot_be_paced_by_their_times(rig):
    with pytest.raises(InputError, match="use --rate"):
        send([Messages(VALUES, None)], rig.options, rig.topic, speed=2.0)


def test_a_message_that_the_broker_refuses_fails_the_replay(rig):
    options = rig.options.model_copy(update={"kafka_setting": {"message.max.bytes": 10**7}})
    with pytest.raises(BrokerError, match=r"did not take every message.*too large"):
        send([Messages([np.random.default_rng(0).bytes(2 << 20)], None)], options, rig.topic)


def test_history_is_marked_and_a_file_that_follows_goes_as_it_is(rig, tmp_path, monkeypatch):
    monkeypatch.setattr(commands, "start_logging", lambda: None)
    flows, settings = varied_flows(20), Settings(brokers=rig.options.brokers, topic=(rig.topic,))
    for name, history in (("Zeek TSV", True), ("Zeek JSON", False)):
        (tmp_path / "conn.log").write_bytes(FILES[name](flows))
        commands.replay(settings, [tmp_path / "conn.log"], None, None, 1, history)
    values = [message.value() for message in rig.read(rig.topic)]
    assert values[20:] == MESSAGES["Zeek JSON"](flows)
    assert decode(values).records["traits"].tolist() == [HISTORY] * 20 + [0] * 20
