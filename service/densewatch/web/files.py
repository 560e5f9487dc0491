"""The files of the web page, which the API serves and a report embeds."""

from importlib.resources import files
from importlib.resources.abc import Traversable


def assets() -> dict[str, Traversable]:
    folder = files("densewatch.web") / "assets"
    return {file.name: file for file in sorted(folder.iterdir(), key=lambda file: file.name)}
