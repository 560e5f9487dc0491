"""The tests' way to start Kafka in Docker, run through the real libraries against a stand-in engine."""

import json
import os
import stat
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from testcontainers.core.config import testcontainers_config

from tests.support import kafka_broker


@pytest.fixture
def engine(monkeypatch):
    """The requests that change something, as their last path segment and their body."""
    requests = []

    class Engine(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if self.command != "GET":
                requests.append((self.path.split("?")[0].rsplit("/")[-1], json.loads(body or "{}")))
            reply = json.dumps({"ApiVersion": "1.44", "Id": "kafka", "State": {"Status": "running"}}).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        do_GET = do_POST = do_DELETE = answer

    with ThreadingHTTPServer(("127.0.0.1", 0), Engine) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(testcontainers_config, "tc_properties", {})  # which could name a real engine
        monkeypatch.setattr(testcontainers_config, "ryuk_disabled", True)
        monkeypatch.setattr(kafka_broker, "_docker_answers", lambda: True)
        yield requests
        server.shutdown()


def test_the_container_is_published_on_loopback_restarted_and_removed(engine, tmp_path):
    usual = os.umask(0o077)
    try:
        broker = kafka_broker.Broker(tmp_path)
    finally:
        os.umask(usual)
    node = broker._node
    node.start()
    assert node.alive()
    node.stop()
    node.start()
    node.remove()
    assert [action for action, _ in engine] == ["create", "start", "stop", "start", "kafka"]
    published = engine[0][1]["HostConfig"]["PortBindings"]
    port = broker.address.split(":")[1]
    assert published[f"{port}/tcp"] == [{"HostIp": "127.0.0.1", "HostPort": port}]
    assert {binding["HostIp"] for [binding] in published.values()} == {"127.0.0.1"}
    assert all(path.stat().st_mode & stat.S_IROTH for path in (tmp_path, *tmp_path.iterdir()))
