"""Prometheus's programs, on loopback."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import yaml

from tests.alerts.examples import eventually
from tests.support.programs import require


@contextmanager
def running(program, port, *arguments):
    url = f"http://127.0.0.1:{port}"
    command = [require(program), f"--web.listen-address=127.0.0.1:{port}", "--log.level=error", *arguments]
    with subprocess.Popen(command) as process, httpx.Client(base_url=url) as client:

        def ready():
            assert process.poll() is None
            try:
                return client.get("/-/ready").is_success
            except httpx.TransportError:
                return False

        try:
            eventually(ready)
            yield client
        finally:
            process.kill()


def alertmanager(folder, port, webhook=None):
    """With the shipped configuration, sped up, and a webhook in the operators' place."""
    settings = yaml.safe_load(
        (Path(__file__).parents[2] / "deploy/alertmanager/alertmanager.yml").read_text()
    )
    settings["route"] |= {"group_wait": "100ms", "group_interval": "200ms"}
    settings["receivers"][0]["webhook_configs"] = [{"url": webhook}] if webhook else []
    config = folder / f"alertmanager-{port}.yml"
    config.write_text(yaml.safe_dump(settings))
    return running(
        "prometheus-alertmanager",
        port,
        f"--config.file={config}",
        f"--storage.path={folder / str(port)}",
        "--cluster.listen-address=",  # no gossip
    )
