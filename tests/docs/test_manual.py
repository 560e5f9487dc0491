"""The manual's examples run, and its links and tables match the product."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from densewatch.cli.main import app
from densewatch.config import Settings, load_settings

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def pages_with(language):
    return pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, language)], ids=lambda p: p.name)


@pages_with("python")
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for block in blocks(page, "python"):
        exec(block, namespace)
    assert any(
        getattr(value, "n_clusters_", 0) for value in namespace.values() if not isinstance(value, type)
    )


@pages_with("toml")
def test_settings_examples_load(page, tmp_path):
    for block in blocks(page, "toml"):
        (tmp_path / "example.toml").write_text(block)
        assert load_settings({}, tmp_path / "example.toml").model_fields_set


def test_every_command_in_the_manual_exists_and_takes_its_flags():
    script = "\n".join(block for page in PAGES for block in blocks(page, "sh")).replace("\\\n", " ")
    lines = re.findall(r"(?:^|\| |bin/)densewatch ([^|#\n]+)", script, re.MULTILINE)
    assert len(lines) > 8
    for line in lines:
        command, words = typer.main.get_command(app), shlex.split(line)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        flags = {flag for parameter in command.params for flag in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= flags, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_settings_page_lists_every_setting_as_it_is():
    rows = re.findall(
        r"^\| `(\w+)` \| (.*?) \| (.*) \|$", (ROOT / "docs/settings.md").read_text(), re.MULTILINE
    )
    assert {name: (default, meaning) for name, default, meaning in rows} == {
        name: (f"`{field.default}`" if field.default and not field.default_factory else "", field.description)
        for name, field in Settings.model_fields.items()
    }
