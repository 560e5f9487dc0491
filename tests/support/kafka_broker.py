"""A real Apache Kafka broker on loopback, for tests and benchmarks.

It runs in a container where a Docker engine answers, and otherwise from the Apache project's jars, which
Maven fetches once. `python -m tests.support.kafka_broker` starts one by hand. Setting
DENSEWATCH_TEST_BROKERS to its address makes tests and benchmarks use it instead of starting their own.
"""

import argparse
import contextlib
import functools
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import trustme
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

VERSION = "4.1.1"
REUSE_VARIABLE = "DENSEWATCH_TEST_BROKERS"
# Accounts on the SASL_SSL listener. "admin" may do anything; tests give "guest" its ACLs.
PASSWORDS = {"admin": "admin-test-password", "guest": "guest-test-password"}

_CLUSTER_ID = "ZGVuc2V3YXRjaC10ZXN0cw"
_QUICK_JVM = ["-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
_FULL_JVM = ["-Xms1g", "-Xmx1g"]
_START_SECONDS = 180
_POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>densewatch</groupId><artifactId>test-broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""


class NoBrokerError(RuntimeError):
    """This machine has neither way to run Kafka."""


class Broker:
    """One KRaft node that keeps its ports and its log over `stop` and `start`."""

    def __init__(self, folder, *, full_jit=False, port=None):
        self.folder = Path(folder)
        self.ports = (port or _free_port(), _free_port(), _free_port(), _free_port())
        self.address = f"127.0.0.1:{self.ports[0]}"
        self.secure_address = f"127.0.0.1:{self.ports[1]}"
        self.mutual_tls_address = f"127.0.0.1:{self.ports[2]}"
        self.ca_file, self.client_cert_file, self.client_key_file = (
            self.folder / f"{name}.pem" for name in ("ca", "client", "client-key")
        )
        jvm = _FULL_JVM if full_jit else _QUICK_JVM
        self._node = (_Container if _docker_answers() else _Process)(self.folder, self.ports, jvm)
        self.write_settings()

    def start(self):
        self._node.start()
        self.await_answer()

    def await_answer(self):
        deadline = time.monotonic() + _START_SECONDS
        admin = AdminClient(
            {"bootstrap.servers": self.address, "log_level": 0, "reconnect.backoff.max.ms": 200}
        )
        while time.monotonic() < deadline and self._node.alive():
            with contextlib.suppress(KafkaException):
                if admin.list_topics(timeout=0.5).brokers:
                    return
        raise RuntimeError(f"Kafka did not start:\n{self._node.log()[-3000:]}")

    def stop(self, *, gently=False):
        """Kill the broker, as a crash would, or let it hand over its partitions first."""
        if gently:
            self._node.shut_down()
        self._node.stop()

    def write_settings(self, overrides=()):
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca_file)
        certificate = authority.issue_cert("127.0.0.1", "localhost", key_type=trustme.KeyType.RSA)
        (self.folder / "broker.pem").write_bytes(_pkcs8(certificate) + certificate.cert_chain_pems[0].bytes())
        client = authority.issue_cert("client.example")
        client.cert_chain_pems[0].write_to_path(self.client_cert_file)
        client.private_key_pem.write_to_path(self.client_key_file)
        host, home = self._node.bind_address, self._node.home
        plain, secure, mutual, controller = self.ports
        accounts = " ".join(f'user_{name}="{password}"' for name, password in PASSWORDS.items())
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@127.0.0.1:{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{host}:{plain},SASL_SSL://{host}:{secure},"
            f"SSL://{host}:{mutual},CONTROLLER://127.0.0.1:{controller}",
            "advertised.listeners": f"PLAINTEXT://{self.address},SASL_SSL://{self.secure_address},"
            f"SSL://{self.mutual_tls_address}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL,"
            "CONTROLLER:PLAINTEXT",
            "log.dirs": f"{self._node.data}",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": f"{home}/broker.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": f"{home}/ca.pem",
            "listener.name.ssl.ssl.client.auth": "required",
            "ssl.principal.mapping.rules": "RULE:^.*$/admin/",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512,OAUTHBEARER",
            # Takes unsigned tokens, whose subject is the user.
            "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": (
                "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
                'unsecuredLoginStringClaim_sub="admin";'
            ),
            "listener.name.sasl_ssl.plain.sasl.jaas.config": (
                f"org.apache.kafka.common.security.plain.PlainLoginModule required {accounts};"
            ),
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": (
                "org.apache.kafka.common.security.scram.ScramLoginModule required;"
            ),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS;User:admin",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "log.cleaner.dedupe.buffer.size": 16 << 20,
            "log.index.size.max.bytes": 1 << 20,
            # A killed broker may register again only once its session has lapsed.
            "broker.session.timeout.ms": 4000,
            "broker.heartbeat.interval.ms": 500,
        } | dict(overrides)
        (self.folder / "server.properties").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))


class BrokerCluster:
    """Several nodes that replicate every topic. They run from the jars: containers share no loopback."""

    def __init__(self, folder, count):
        self.brokers = []
        for number in range(count):
            (home := Path(folder, str(number))).mkdir()
            self.brokers.append(broker := Broker(home))
            broker._node = _Process(home, broker.ports, _QUICK_JVM)
        self.address = ",".join(broker.address for broker in self.brokers)
        voters = ",".join(f"{n}@127.0.0.1:{broker.ports[-1]}" for n, broker in enumerate(self.brokers, 1))
        replicated = ("default", "offsets.topic", "transaction.state.log")
        shared = {f"{kind}.replication.factor": count for kind in replicated} | {
            "controller.quorum.voters": voters,
            "min.insync.replicas": count - 1,
            "transaction.state.log.min.isr": count - 1,
        }
        for number, broker in enumerate(self.brokers, 1):
            broker.write_settings(shared | {"node.id": number})

    def await_replicas(self):
        """Until every broker is back, and holds all that it should."""
        admin = AdminClient({"bootstrap.servers": self.address, "log_level": 0})
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            with contextlib.suppress(KafkaException):
                metadata = admin.list_topics(timeout=2)
                partitions = [p for topic in metadata.topics.values() for p in topic.partitions.values()]
                if {len(metadata.brokers), *(len(p.isrs) for p in partitions)} == {len(self.brokers)}:
                    return
            time.sleep(0.5)
        raise RuntimeError("Kafka's replicas did not catch up")


class _Process:
    bind_address = "127.0.0.1"

    def __init__(self, folder, _ports, jvm):
        self.home, self.data = folder, folder / "data"
        self._java = ["java", *jvm, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", f"{_jars()}/*"]
        self._process = None

    def start(self):
        settings = self.home / "server.properties"
        with (self.home / "broker.log").open("ab") as log:
            if not self.data.exists():
                formatter = ["kafka.tools.StorageTool", "format", "-t", _CLUSTER_ID, "-c", settings]
                subprocess.run([*self._java, *formatter], check=True, stdout=log, stderr=log)
            self._process = subprocess.Popen([*self._java, "kafka.Kafka", settings], stdout=log, stderr=log)

    def alive(self):
        return self._process.poll() is None

    def shut_down(self):
        self._process.terminate()
        self._process.wait(_START_SECONDS)

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def log(self):
        return (self.home / "broker.log").read_text()

    def remove(self):
        self.stop()


class _Container:
    bind_address = "0.0.0.0"  # inside the container; its ports are published on loopback only
    home, data = "/settings", "/tmp/kafka-data"

    def __init__(self, folder, ports, jvm):
        from testcontainers.core.container import DockerContainer

        self._folder = folder
        settings, tools = f"{self.home}/server.properties", "/opt/kafka/bin"
        script = (
            f"{tools}/kafka-storage.sh format --ignore-formatted -t {_CLUSTER_ID} -c {settings}"
            f" && exec {tools}/kafka-server-start.sh {settings}"
        )
        self._container = DockerContainer(f"apache/kafka:{VERSION}", command=["sh", "-c", script])
        self._container.with_volume_mapping(str(folder), self.home)
        self._container.with_env("KAFKA_HEAP_OPTS", jvm[0]).with_env(
            "KAFKA_JVM_PERFORMANCE_OPTS", " ".join(jvm)
        )
        for port in ports[:3]:
            # `with_bind_ports` takes no address, and would publish on every interface.
            self._container.ports[f"{port}/tcp"] = ("127.0.0.1", port)
        self._running = None

    def start(self):
        if self._running:
            self._running.start()
        else:
            for path in (self._folder, *self._folder.iterdir()):
                path.chmod(0o755)  # the image runs as a user of its own
            self._running = self._container.start().get_wrapped_container()

    def alive(self):
        self._running.reload()
        return self._running.status != "exited"

    def stop(self):
        self._running.stop(timeout=0)

    def log(self):
        return self._running.logs().decode()

    def remove(self):
        self._container.stop()


@contextlib.contextmanager
def started_broker(*, full_jit=False, port=None):
    """A new broker, which the caller may stop and start. Benchmarks want `full_jit`."""
    with tempfile.TemporaryDirectory(prefix="densewatch-kafka-") as folder:
        broker = Broker(folder, full_jit=full_jit, port=port)
        try:
            broker.start()
            yield broker
        finally:
            broker._node.remove()


@contextlib.contextmanager
def started_cluster(count):
    with tempfile.TemporaryDirectory(prefix="densewatch-kafka-") as folder, contextlib.ExitStack() as nodes:
        cluster = BrokerCluster(folder, count)
        for broker in cluster.brokers:  # none answers until most have started
            nodes.callback(broker._node.remove)
            broker._node.start()
        cluster.await_replicas()
        yield cluster


@contextlib.contextmanager
def broker_address(*, full_jit=False):
    """The address of the broker that the environment names, or else of a new one."""
    if address := os.environ.get(REUSE_VARIABLE):
        yield address
    else:
        with started_broker(full_jit=full_jit) as broker:
            yield broker.address


@functools.cache
def _docker_answers():
    import docker

    try:
        with contextlib.closing(docker.from_env(timeout=5)) as client:
            return client.ping()
    except (docker.errors.DockerException, OSError):
        return False


def _jars():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "densewatch"
    jars = cache / f"kafka-{VERSION}"
    missing = [name for name in ["java"] + ["mvn"] * (not jars.exists()) if not shutil.which(name)]
    if missing:
        raise NoBrokerError(
            f"a real Kafka broker needs Docker, or Java 17+ and Maven: no engine answers, and {missing[0]} "
            "is not on PATH"
        )
    if not jars.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as draft:
            Path(draft, "pom.xml").write_text(_POM)
            command = ["mvn", "-q", "-B", "dependency:copy-dependencies", "-DoutputDirectory=jars"]
            subprocess.run(command, cwd=draft, check=True, stdout=sys.stderr)
            if not jars.exists():  # a parallel run may have finished first
                Path(draft, "jars").rename(jars)
    return jars


def _pkcs8(certificate):
    """Kafka reads PEM keys in this form only."""
    from cryptography.hazmat.primitives import serialization as forms

    key = forms.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    return key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption())


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def main():
    parser = argparse.ArgumentParser(description="Run Apache Kafka on loopback until interrupted.")
    parser.add_argument("--port", type=int, help="default: any free port")
    parser.add_argument("--quick", action="store_true", help="a small heap and little JIT work, as in tests")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with started_broker(full_jit=not arguments.quick, port=arguments.port) as broker:
            print(f"Apache Kafka {VERSION} is running until Ctrl-C. Its data is not kept.", file=sys.stderr)
            print(broker.address, flush=True)
            signal.pause()
    except KeyboardInterrupt:
        pass
    except NoBrokerError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
