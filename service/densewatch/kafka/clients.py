"""Kafka clients configured from the options, and their failures put into words."""

import contextlib
import logging
import re
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from densewatch.errors import BrokerError, SettingsError
from densewatch.kafka.bounded import BoundedCall
from densewatch.kafka.options import KafkaOptions
from densewatch.kafka.tokens import Tokens, output_of
from densewatch.setting_files import read_setting_file

Client = TypeVar("Client")
ClientConfig = dict[str, Any]

_log = logging.getLogger(__name__)
# The guarantees rest on these, so they are the only settings that a user may not pass.
_RESERVED = {
    "group.id",
    "transactional.id",
    "auto.offset.reset",
    "enable.auto.commit",
    "enable.partition.eof",
    "delivery.report.only.error",
}
CHUNK_BYTES = 512 * 1024  # half of Kafka's default message limit
ASSIGNMENT_STRATEGY = "cooperative-sticky"
_SECRET_NAME = re.compile(r"password|secret|passphrase|key\.pem|jaas|oauthbearer\.config")
_COMMON: ClientConfig = {
    "client.id": "densewatch",
    "allow.auto.create.topics": False,
    "reconnect.backoff.max.ms": 2000,
    "socket.keepalive.enable": True,
    "log.connection.close": False,
}


class AccessError(BrokerError):
    """Kafka answers, and refuses. Unlike an outage, this does not pass by itself."""


class UnreachableError(BrokerError):
    """No broker answers."""


def explained(error: KafkaError, action: str) -> BrokerError:
    if "AUTHORIZATION_FAILED" in error.name():
        return AccessError(f"Kafka does not let this user {action} ({error.str()}): grant it in the ACLs")
    return BrokerError(f"cannot {action}: {error.str()}")


class OccasionalLog:
    """Logs a recurring trouble once a minute, not each time it is met."""

    def __init__(self, logger: logging.Logger) -> None:
        self._logger = logger
        self._logged_at: dict[object, float] = {}

    def warning(self, trouble: object, message: str, *arguments: object) -> None:
        now = time.monotonic()
        if now - self._logged_at.get(trouble, -60.0) >= 60.0:
            self._logged_at[trouble] = now
            self._logger.warning(message, *arguments)


class Clients:
    """Makes clients. A user's librdkafka settings override the defaults given here and by callers."""

    def __init__(self, options: KafkaOptions) -> None:
        self.options = options
        self._tokens = _tokens(options)
        self._chosen = _connection_settings(options) | _passed_settings(options)
        if not self._chosen["bootstrap.servers"]:
            raise SettingsError("no Kafka brokers are set: pass --brokers host:port")
        self._secrets = [value for name, value in self._chosen.items() if value and _SECRET_NAME.search(name)]
        self._troubles = OccasionalLog(_log)
        self._last_error: KafkaError | None = None
        self.connected = False  # until then the caller reports a failure itself, in one message
        self.chunk_bytes = CHUNK_BYTES  # the most that one of our messages holds
        with contextlib.suppress(ValueError):  # librdkafka names a wrong value
            self.keep_messages_under(int(self.setting("message.max.bytes") or ""))

    def keep_messages_under(self, limit: int) -> None:
        self.chunk_bytes = min(self.chunk_bytes, limit // 2)

    def admin(self, fixed: ClientConfig | None = None) -> AdminClient:
        return self._make(AdminClient, {}, fixed)

    def consumer(self, defaults: ClientConfig, fixed: ClientConfig | None = None) -> Consumer:
        ours = {"group.id": self.options.group, "enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
        settings = ours | defaults
        if self.setting("message.max.bytes"):  # librdkafka then raises its fetch size to match
            settings.pop("fetch.max.bytes", None)
        return self._make(Consumer, settings, fixed)

    def reader(self, defaults: ClientConfig) -> Consumer:
        """A consumer of state topics, which is assigned them by hand and never joins the group."""
        fixed = {
            "auto.offset.reset": "earliest",
            "enable.partition.eof": True,
            "isolation.level": "read_uncommitted",
        }
        return self.consumer({"queued.max.messages.kbytes": 8192} | defaults, fixed)

    def producer(self, defaults: ClientConfig, fixed: ClientConfig | None = None) -> Producer:
        # A broker takes any batch as a new producer's first. If it has refused the one before, as it may
        # while leaders move, librdkafka counts that as delivered too (confluent-kafka-go issue 921).
        safe = {"enable.idempotence": True, "max.in.flight.requests.per.connection": 1}
        return self._make(Producer, safe | defaults, fixed)

    def close(self, consumer: Consumer) -> None:
        """Leaving a group waits for its coordinator, which may be gone."""
        with contextlib.suppress(TimeoutError):
            BoundedCall(consumer.close, self.options.broker_timeout).result()

    def setting(self, name: str) -> str | None:
        return self._chosen.get(name)

    def unreachable(self) -> BrokerError:
        """Why the brokers did not answer, going by the last error that a client reported."""
        error = self._last_error
        advice = {
            KafkaError._AUTHENTICATION: "check the SASL user name, password and mechanism, or the token",
            KafkaError._SSL: "check --tls-ca-file, that the port is a TLS listener, and if it needs "
            "--tls-cert-file",
        }.get(error.code() if error else 0, "check --brokers, that Kafka is up, and if it needs TLS or SASL")
        cause = f" ({self._redact(error.str())})" if error else ""
        kind = AccessError if self.refused and not self.connected else UnreachableError
        return kind(f"cannot reach Kafka at {self._chosen['bootstrap.servers']}{cause}: {advice}")

    @property
    def refused(self) -> bool:
        """Whether the brokers turned us away, which waiting does not cure."""
        return self._last_error is not None and self._last_error.code() == KafkaError._AUTHENTICATION

    def log(self, level: int, message: str, *arguments: object) -> None:
        """Receives librdkafka's own log, which the binding sends to anything with this method."""
        level = logging.INFO if self.setting("debug") else logging.DEBUG
        _log.log(level, "%s", self._redact(message % arguments))

    def _make(
        self,
        kind: Callable[[ClientConfig], Client],
        defaults: ClientConfig,
        fixed: ClientConfig | None = None,
    ) -> Client:
        callbacks: ClientConfig = {"logger": self, "error_cb": self._note_error}
        if self._tokens:
            callbacks["oauth_cb"] = self._token
        try:
            return kind(_COMMON | defaults | self._chosen | (fixed or {}) | callbacks)
        except KafkaException as error:
            raise SettingsError(f"a Kafka setting is wrong: {self._redact(error.args[0].str())}") from None
        except (TypeError, ValueError) as error:
            raise SettingsError(f"a Kafka setting is wrong: {self._redact(str(error))}") from None

    def _token(self, _configuration: str) -> tuple[str, float]:
        assert self._tokens
        try:
            self._tokens.refresh()
        except SettingsError as error:
            self._troubles.warning("token", "%s; going on with the last token", error)
        return self._tokens.current()

    def _note_error(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:  # which follows the error that says why
            self._last_error = error
            if self.connected:
                self._troubles.warning(error.code(), "Kafka: %s; retrying", self._redact(error.str()))

    def _redact(self, text: str) -> str:
        for secret in [*self._secrets, *([self._tokens.latest] if self._tokens else [])]:
            text = text.replace(secret, "[secret]")
        return text


def _tokens(options: KafkaOptions) -> Tokens | None:
    file, command = options.sasl_token_file, options.sasl_token_command
    if sum(map(bool, (file, command, options.sasl_username))) > 1:
        raise SettingsError("give only one of --sasl-username, --sasl-token-file and --sasl-token-command")
    if file:
        return Tokens(partial(read_setting_file, "--sasl-token-file", file))
    if command and command.strip():
        return Tokens(partial(output_of, command, options.broker_timeout))
    if options.sasl_mechanism == "OAUTHBEARER":
        raise SettingsError("OAUTHBEARER needs --sasl-token-file or --sasl-token-command")
    return None


def _connection_settings(options: KafkaOptions) -> dict[str, str]:
    files = {
        "ssl.ca.location": options.tls_ca_file,
        "ssl.certificate.location": options.tls_cert_file,
        "ssl.key.location": options.tls_key_file,
    }
    settings = {name: str(path) for name, path in files.items() if path}
    transport = "SSL" if options.tls or settings else "PLAINTEXT"
    password = options.sasl_password.get_secret_value() if options.sasl_password else None
    if options.sasl_password_file:
        password = read_setting_file("--sasl-password-file", options.sasl_password_file).rstrip("\r\n")
    if bool(options.sasl_username) != bool(password):
        raise SettingsError("SASL needs both --sasl-username and a password (--sasl-password-file)")
    if options.sasl_username and password:
        transport = f"SASL_{transport}"
        settings["sasl.mechanism"] = options.sasl_mechanism
        settings |= {"sasl.username": options.sasl_username, "sasl.password": password}
    elif options.sasl_token_file or options.sasl_token_command:
        transport, settings["sasl.mechanism"] = f"SASL_{transport}", "OAUTHBEARER"
    return settings | {"bootstrap.servers": options.brokers or "", "security.protocol": transport}


def _passed_settings(options: KafkaOptions) -> dict[str, str]:
    settings = {}
    path = options.kafka_settings_file
    text = read_setting_file("--kafka-settings-file", path) if path else ""
    for number, line in enumerate(text.splitlines(), 1):
        name, equals, value = (part.strip() for part in line.partition("="))
        if name and not name.startswith("#"):
            if not equals:  # not quoted back, for it may be a stray part of a secret
                raise SettingsError(f"line {number} of {path} has no '=': write each setting as name=value")
            settings[name] = value
    settings |= {name: str(value) for name, value in options.kafka_setting.items()}
    if reserved := ", ".join(sorted(_RESERVED & settings.keys())):
        raise SettingsError(f"densewatch's guarantees depend on its own choice of {reserved}: remove it")
    if settings.get("partition.assignment.strategy", ASSIGNMENT_STRATEGY) != ASSIGNMENT_STRATEGY:
        raise SettingsError(
            f"partition.assignment.strategy can only be {ASSIGNMENT_STRATEGY}, under which a rebalance "
            "stops no more than the partitions that move: remove it"
        )
    if "delivery.timeout.ms" in settings:  # under one name, so that a client that fixes it has the last word
        settings["message.timeout.ms"] = settings.pop("delivery.timeout.ms")
    return settings
