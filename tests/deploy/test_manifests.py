import os
import re
import shutil
import stat
import subprocess
from pathlib import Path

import pytest
import yaml
from typer.main import get_command
from typer.testing import CliRunner

from densewatch.api.access import Access
from densewatch.cli.main import app
from densewatch.config import Settings, load_settings
from densewatch.errors import SettingsError

ROOT = Path(__file__).parents[2]


def read(path):
    return yaml.safe_load((ROOT / path).read_text())


SERVICES = read("docker-compose.yml")["services"]
KUSTOMIZATION = read("deploy/kubernetes/kustomization.yaml")
POD = read("deploy/kubernetes/statefulset.yaml")["spec"]["template"]["spec"]


def our_containers():
    for name, service in SERVICES.items():
        if "build" in service:
            yield pytest.param(service["command"], service.get("environment", {}), id=f"compose-{name}")
    shared = dict(line.split("=") for line in KUSTOMIZATION["configMapGenerator"][0]["literals"])
    for container in POD["containers"]:
        own = {variable["name"]: variable["value"] for variable in container.get("env", [])}
        yield pytest.param(container["args"], shared | own, id=f"kubernetes-{container['name']}")


@pytest.mark.parametrize(("arguments", "variables"), list(our_containers()))
def test_containers_use_commands_and_settings_that_exist(arguments, variables, monkeypatch):
    name, *flags = arguments
    get_command(app).commands[name].make_context(name, flags)
    assert set(variables) <= {f"DENSEWATCH_{field.upper()}" for field in Settings.model_fields}
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)
    assert load_settings({}, None).brokers == variables.get("DENSEWATCH_BROKERS")


def test_compose_pins_images_and_publishes_ports_on_loopback_only():
    for service in SERVICES.values():
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+$", service["image"])
        for port in service.get("ports", []):
            assert re.match(r"(127\.0\.0\.1|\$\{\w+:-127\.0\.0\.1\}):\d+:", port)


def test_compose_mounts_only_folders_that_exist():
    mounts = [volume.split(":")[0] for service in SERVICES.values() for volume in service.get("volumes", [])]
    folders = [ROOT / mount for mount in mounts if mount.startswith(".")]
    assert folders
    assert all(folder.is_dir() for folder in folders)


def test_no_secret_has_a_default():
    variables = [pair for service in SERVICES.values() for pair in service.get("environment", {}).items()]
    secrets = [value for name, value in variables if name.endswith(("TOKEN", "PASSWORD"))]
    assert len(secrets) == 3
    assert all(re.fullmatch(r"\$\{\w+:\?.*\}", value) for value in secrets)
    for literal in KUSTOMIZATION["secretGenerator"][0]["literals"]:
        name, value = literal.split("=")
        with pytest.raises(SettingsError, match="empty"):
            Access(Settings(**{name: value}))


def test_the_program_the_changelog_and_the_manifests_name_one_release():
    release = CliRunner().invoke(app, ["--version"]).output.removeprefix("densewatch ").strip()
    assert re.search(r"^## (.+)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1] == release
    assert {container["image"] for container in POD["containers"]} == {f"densewatch:{release}"}


def test_a_stopped_worker_does_not_take_its_pod_out_of_any_service():
    services = list(yaml.safe_load_all((ROOT / "deploy/kubernetes/services.yaml").read_text()))
    assert [service["spec"].get("publishNotReadyAddresses") for service in services] == [True, True]


def test_the_image_s_entry_point_survives_a_crlf_checkout_and_a_strict_umask(tmp_path):
    script, image = tmp_path / "entrypoint.sh", tmp_path / "image"
    script.write_bytes((ROOT / "deploy/docker/entrypoint.sh").read_bytes().replace(b"\n", b"\r\n"))
    (image / "kernels").mkdir(0o700, parents=True)
    (tmp_path / "densewatch").symlink_to(shutil.which("echo"))
    [step] = re.findall(r"^RUN (.*entrypoint.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    step = step.replace("/opt/densewatch", "image")
    subprocess.run(["sh", "-c", step], cwd=tmp_path, umask=0o077, check=True)
    assert all(path.stat().st_mode & stat.S_IROTH for path in image.iterdir())
    variables = {"PATH": f"{tmp_path}:{os.defpath}", "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert subprocess.check_output(["sh", image / "entrypoint.sh", "api"], env=variables) == b"api\n"
