"""The web page as one file that needs no server: its assets and the API's answers, embedded."""

import hashlib
import json
import re
from base64 import b64encode
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_json

from densewatch.web.files import assets

_LINKED_ASSETS = re.compile(r"<!-- assets -->.*<!-- /assets -->", re.DOTALL)
_STYLESHEET = re.compile(r'rel="stylesheet" href="assets/(.*?)"')


def render_report(title: str, answers: Mapping[str, Any]) -> str:
    """`answers` holds the bodies, as models or plain data, of the API's routes: see assets/saved.js."""
    texts = {name: file.read_text(encoding="utf-8") for name, file in assets().items()}
    # A data URL has no folder for "./" to be relative to, so modules go by bare names in an import map.
    modules = {
        name: _data_url("text/javascript", text.replace(' from "./', ' from "'))
        for name, text in texts.items()
        if name.endswith(".js")
    }
    imports = json.dumps({"imports": modules})
    digest = b64encode(hashlib.sha256(imports.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; script-src 'sha256-{digest}' data:; style-src data:; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    styles = "".join(texts[name] for name in _STYLESHEET.findall(texts["index.html"]))
    # Without a literal "<", no record's text can end the element.
    saved = to_json({"title": title, **answers}, inf_nan_mode="null").decode().replace("<", "\\u003c")
    embedded = f"""<meta http-equiv="Content-Security-Policy" content="{policy}">
    <link rel="icon" href="{_data_url("image/svg+xml", texts["icon.svg"])}">
    <link rel="stylesheet" href="{_data_url("text/css", styles)}">
    <script type="application/json" id="saved">{saved}</script>
    <script type="importmap">{imports}</script>
    <script type="module" src="{modules["report.js"]}"></script>"""
    return _LINKED_ASSETS.sub(lambda _: embedded, texts["index.html"])


def _data_url(media_type: str, text: str) -> str:
    return f"data:{media_type};charset=utf-8;base64,{b64encode(text.encode()).decode()}"
