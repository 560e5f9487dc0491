"""Against the broker's secured listeners."""

import base64
import json
import logging
import time

import pytest
from confluent_kafka import admin

from densewatch.errors import BrokerError, SettingsError
from densewatch.kafka.clients import Clients
from densewatch.kafka.options import KafkaOptions
from densewatch.kafka.topics import KafkaCluster, StateTopics
from tests.support.kafka_broker import PASSWORDS
from tests.support.programs import free_port
from tests.worker.rig import Rig, until


@pytest.fixture
def secured(managed_broker, tmp_path):
    (tmp_path / "password").write_text(PASSWORDS["admin"] + "\n")
    return Rig(
        managed_broker.address,
        tmp_path,
        brokers=managed_broker.secure_address,
        tls_ca_file=managed_broker.ca_file,
        sasl_username="admin",
        sasl_password_file=tmp_path / "password",
    )


def allow(rig, kind, name, *operations):
    pattern, permission = admin.ResourcePatternType.PREFIXED, admin.AclPermissionType.ALLOW
    rules = [
        admin.AclBinding(
            admin.ResourceType[kind], name, pattern, "User:guest", "*", admin.AclOperation[o], permission
        )
        for o in operations
    ]
    for answer in rig.admin.create_acls(rules).values():
        answer.result()
    time.sleep(0.2)  # the broker hears of them from the controller


@pytest.mark.kafka
@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_a_worker_logs_in_over_tls_and_its_password_goes_nowhere_else(secured, caplog, mechanism):
    scram = admin.ScramCredentialInfo(admin.ScramMechanism.SCRAM_SHA_512, 4096)
    account = admin.UserScramCredentialUpsertion("admin", scram, PASSWORDS["admin"].encode())
    secured.admin.alter_user_scram_credentials([account])["admin"].result()
    secured.send(500)
    with caplog.at_level(logging.DEBUG, "densewatch"):
        state = secured.work_off(sasl_mechanism=mechanism, kafka_setting={"debug": "conf,security"})
    secured.assert_unbroken("a")
    assert "sasl.password" in caplog.text
    assert PASSWORDS["admin"] not in caplog.text
    assert not any(
        PASSWORDS["admin"].encode() in f.read_bytes() for f in state.root.rglob("*") if f.is_file()
    )


def unsigned_token(user):
    parts = {"alg": "none"}, {"sub": user, "iat": time.time() - 5, "exp": time.time() + 600}
    return "".join(
        base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts
    )


@pytest.mark.kafka
def test_a_worker_logs_in_with_a_bearer_token_that_goes_nowhere_else(secured, caplog):
    file, token = secured.folder / "a token", unsigned_token("admin")
    file.write_text(token + "\n")
    given = {"sasl_token_command": f"cat '{file}'"}
    secured.send(500)
    with caplog.at_level(logging.DEBUG, "densewatch"):
        secured.work_off(
            sasl_username=None, sasl_password_file=None, kafka_setting={"debug": "security"}, **given
        )
    secured.assert_unbroken("a")
    assert "OAUTHBEARER" in caplog.text
    assert token not in caplog.text


def test_a_token_is_read_again_and_the_last_one_outlasts_a_failure(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("densewatch.kafka.tokens._SHARED_SECONDS", 0)
    monkeypatch.setattr("densewatch.kafka.tokens._STATED_LIFETIME", 1.0)
    (file := tmp_path / "token").write_text("first")
    clients = Clients(KafkaOptions(brokers=f"127.0.0.1:{free_port()}", sasl_token_file=file))
    with clients.producer({}):
        file.write_text("second")
        until(lambda: clients._tokens.latest == "second", "the new token")
        file.unlink()
        until(lambda: "going on with the last token" in caplog.text, "the warning")


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"sasl_mechanism": "OAUTHBEARER"}, "needs --sasl-token-file"),
        ({"sasl_token_command": "false"}, "ended with code 1"),
        ({"sasl_token_command": "no-such-program"}, "No such file"),
        ({"sasl_token_command": "sleep 5", "broker_timeout": 0.1}, "took longer"),
        ({"sasl_token_command": "echo two words"}, "the token and nothing else"),
        ({"sasl_token_command": "echo token", "sasl_username": "me"}, "only one of"),
    ],
)
def test_a_token_source_that_fails_is_named(given, complaint):
    with pytest.raises(SettingsError, match=complaint):
        Clients(KafkaOptions(brokers="127.0.0.1:1", **given))


@pytest.mark.kafka
def test_mutual_tls_lets_in_only_a_worker_with_a_certificate(managed_broker, tmp_path):
    broker = managed_broker
    rig = Rig(broker.address, tmp_path, brokers=broker.mutual_tls_address, tls_ca_file=broker.ca_file)
    rig.send(500)
    with pytest.raises(BrokerError, match=r"cannot reach Kafka.*TLS"):
        rig.work_off(broker_timeout=1.0)
    rig.work_off(tls_cert_file=broker.client_cert_file, tls_key_file=broker.client_key_file)
    rig.assert_unbroken("a")


@pytest.mark.kafka
def test_a_wrong_password_and_an_unknown_authority_are_named(secured):
    with pytest.raises(BrokerError, match="check --tls-ca-file"):
        secured.work_off(tls=True, tls_ca_file=None, broker_timeout=1.0)
    secured.options.sasl_password_file.write_text("not-the-password")
    with pytest.raises(BrokerError, match="check the SASL user name, password") as failure:
        secured.work_off()
    assert "not-the-password" not in str(failure.value)


@pytest.mark.kafka
def test_a_user_who_may_not_create_topics_is_told_their_names_and_needs_only_the_documented_rights(secured):
    topics, prefix = StateTopics.of(secured.options.group), f"densewatch.{secured.options.group}."
    secured.options.sasl_password_file.write_text(PASSWORDS["guest"])
    secured.send(100)
    allow(secured, "TOPIC", secured.topic, "READ")
    allow(secured, "GROUP", secured.options.group, "READ")
    allow(secured, "TOPIC", prefix, "READ", "WRITE")
    with pytest.raises(BrokerError, match=f"refuses to create.*{' with .*'.join(topics)}") as refusal:
        secured.work_off(sasl_username="guest")
    assert f"{topics.findings} with cleanup.policy=compact,delete and retention.ms=" in str(refusal.value)

    cluster = KafkaCluster(Clients(KafkaOptions(brokers=secured.connection["bootstrap.servers"])))
    cluster.ensure_state_topics(topics)
    cluster.ensure_flows_topic(topics, 1)
    with pytest.raises(BrokerError, match=f"refuses to add partitions to topic {topics.flows}.*give it 2"):
        secured.work_off(sasl_username="guest")

    cluster.ensure_flows_topic(topics, 2)
    with pytest.raises(BrokerError, match=f"does not let this user.*transactional id {prefix}"):
        secured.work_off(sasl_username="guest")

    allow(secured, "TRANSACTIONAL_ID", prefix, "WRITE")
    secured.work_off(sasl_username="guest")
    secured.assert_unbroken("a")


def test_an_unreachable_broker_gives_one_message():
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(BrokerError, match=f"cannot reach Kafka at {address}.*refused.*check --brokers"):
        KafkaCluster(Clients(KafkaOptions(brokers=address, broker_timeout=0.3)))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("no.such.setting=1", "No such configuration property"),
        ("enable.auto.commit=true", "guarantees depend on"),
        ("# a comment\nhunter2", "line 2 of .* has no '='"),
        ("sasl.password=hunter2\nsecurity.protocol=hunter2", r"Invalid value \"\[secret\]"),
    ],
)
def test_a_wrong_librdkafka_setting_is_named_without_any_secret(tmp_path, text, complaint):
    (tmp_path / "settings").write_text(text)
    options = KafkaOptions(brokers=f"127.0.0.1:{free_port()}", kafka_settings_file=tmp_path / "settings")
    with pytest.raises(SettingsError, match=complaint) as failure:
        Clients(options).admin()
    assert "hunter2" not in str(failure.value)


def test_options_do_not_show_their_secrets():
    assert "hunter2" not in repr(
        KafkaOptions(sasl_password="hunter2", kafka_setting={"sasl.password": "hunter2"})
    )


def test_every_group_has_state_topics_of_its_own_with_legal_names():
    names = [name for group in ("a.b", "a-b", "a_b", "a b", "ä" * 300) for name in StateTopics.of(group)]
    assert len({name.replace(".", "_") for name in KafkaOptions(topic=names).topic}) == 25
