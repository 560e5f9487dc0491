import re
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest
from starlette.exceptions import HTTPException

from densewatch.api.access import Access
from densewatch.api.app import create_app
from densewatch.api.limits import RateLimit
from densewatch.api.options import ApiOptions
from densewatch.api.server import serve
from densewatch.errors import SettingsError
from densewatch.views.catalog import Catalog
from tests.api.service import serving

SILENCE = {"port": 22}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "watch.example"])
def test_an_open_address_needs_a_token(state, host):
    with pytest.raises(SettingsError, match="without a token"):
        create_app(state, ApiOptions(host=host))
    assert Access(ApiOptions(host=host, read_token="secret")).has_tokens


@pytest.mark.parametrize(
    ("settings", "hint"),
    [
        ({"read_token": " "}, "empty"),
        ({"read_token": "same", "write_token": "same"}, "its own value"),
        ({"write_token_file": "no/such/file"}, "cannot read --write-token-file"),
        ({"read_token": "one", "read_token_file": "two"}, "not both"),
    ],
)
def test_a_doubtful_token_stops_the_start(settings, hint):
    with pytest.raises(SettingsError, match=hint):
        Access(ApiOptions(**settings))


def test_a_busy_port_is_named(state):
    with (
        socket.create_server(("127.0.0.1", 0)) as holder,
        pytest.raises(SettingsError, match="another --port"),
    ):
        serve(state, ApiOptions(port=holder.getsockname()[1]))


def test_each_token_has_its_rights_on_every_route(state, tmp_path, caplog):
    (tmp_path / "token").write_text("writer-secret\r\n", encoding="utf-8-sig")
    with serving(state, read_token="reader-secret", write_token_file=tmp_path / "token") as api:
        shown = api.get("/openapi.json").text
        for path, methods in api.get("/openapi.json").json()["paths"].items():
            for method in methods:
                answers = [
                    api.request(method, re.sub(r"{\w+}", "x", path), headers=headers)
                    for headers in ({}, bearer("wrong"), bearer("reader-secret"), bearer("writer-secret"))
                ]
                refusals = [answer.status_code for answer in answers if answer.status_code in (401, 403)]
                if path in ("/healthz", "/readyz"):
                    assert (refusals, answers[0].json()["problems"]) == ([], [])
                else:
                    assert refusals == [401, 401] + [403] * (method != "get" and not path.endswith("score"))
                shown += "".join(answer.text for answer in answers)
        assert api.get("/").is_success
        assert api.get("/v1/status", headers=bearer("writer-secret") | {"Host": "watch.example"}).json()[
            "can_write"
        ]
    assert "-secret" not in shown + caplog.text


def test_a_read_token_alone_makes_the_api_read_only(state):
    with serving(state, read_token="reader") as api:
        assert (
            "read-only" in api.post("/v1/silences", json=SILENCE, headers=bearer("reader")).json()["detail"]
        )


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
        {"Host": "rebound.example", "Origin": "http://rebound.example", "Sec-Fetch-Site": "same-origin"},
        {"Host": "127.0.0.1.rebound.example"},
    ],
    ids=str,
)
def test_another_origin_can_neither_read_nor_change(api, headers):
    for response in (
        api.get("/v1/alerts", headers=headers),
        api.get("/metrics", headers=headers),
        api.options("/v1/silences", headers=headers | {"Access-Control-Request-Method": "POST"}),
        api.post("/v1/silences", json=SILENCE, headers=headers),
    ):
        assert (response.status_code, response.headers.get("access-control-allow-origin")) == (403, None)
    assert api.get("/v1/silences").json()["items"] == []


def test_the_page_itself_and_links_to_it_work(api):
    for host in ("localhost:8080", "[::1]:8080", "127.0.0.1"):
        assert api.get("/v1/alerts", headers={"Host": host, "Origin": f"http://{host}"}).is_success
    linked = api.get("/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"})
    assert (linked.status_code, linked.headers["x-frame-options"]) == (200, "DENY")


def test_the_documentation_page_loads_only_from_the_sidecar(api):
    assets = re.findall(r'(?:src|href)="([^"]+)"', api.get("/docs").text)
    assert len(assets) >= 2
    assert all(re.match(r"/\w", asset) and api.get(asset).is_success for asset in assets)


def test_a_large_body_is_refused_whether_declared_or_chunked(state):
    with serving(state, max_body_bytes=1000) as api:
        for path, most in (("/v1/topics/flows/score", 1000), ("/v1/silences", 64 * 1024)):
            assert api.post(path, content=b" " * most).status_code in (404, 422)
            for content in (b" " * (most + 1), iter([b" " * most, b" "])):
                assert api.post(path, content=content).status_code == 413


def test_a_stalled_upload_gives_its_slot_back(state, monkeypatch):
    monkeypatch.setattr("densewatch.api.limits.UPLOAD_SECONDS", 0.05)
    with serving(state, max_clustering_requests=1) as api:
        with socket.create_connection(("127.0.0.1", api.base_url.port), timeout=20) as client:
            client.sendall(
                b"POST /v1/topics/a/score HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n["
            )
            assert client.recv(12) == b"HTTP/1.1 408"
        assert api.get("/v1/topics/a/clusters").status_code == 404


def test_the_rate_is_limited_except_for_probes(state):
    with serving(state, max_requests_per_second=1) as api:
        answers = [api.get("/v1/alerts") for _ in range(20)]
        assert answers[0].is_success
        assert any(answer.status_code == 429 and answer.headers["retry-after"] for answer in answers)
        assert api.get("/healthz").is_success


def test_each_client_has_its_own_allowance_which_refills():
    now = 0.0
    limit = RateLimit(1, lambda: now)
    for client in ("eager", "eager", "other"):
        limit.admit(client)
    with pytest.raises(HTTPException):
        limit.admit("eager")
    now = 1.0
    limit.admit("eager")


def test_slow_clustering_is_bounded_and_blocks_nothing_else(state, monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(Catalog, "read", lambda *_: release.wait(30) and None)
    with serving(state, max_clustering_requests=3) as api, ThreadPoolExecutor(5) as pool:
        answers = as_completed([pool.submit(api.get, "/v1/topics/flows/clusters") for _ in range(5)])
        assert [next(answers).result().status_code for _ in range(2)] == [429, 429]
        assert api.get("/v1/alerts").is_success
        release.set()
        assert [answer.result().status_code for answer in answers] == [404] * 3


def test_schemathesis_finds_no_server_error_and_no_undocumented_answer(worked_state, tmp_path):
    with serving(worked_state) as api:
        # With random topics alone, every clustering request would end at 404.
        (tmp_path / "schemathesis.toml").write_text('[parameters]\n"path.topic" = "flows"\n')
        checks = (
            "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
        )
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{api.base_url}/openapi.json"]
        command += [
            f"--checks={checks}",
            "--phases=examples,coverage,fuzzing,stateful",
            "--max-examples=15",
            "--seed=1",
        ]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search(r"\d{3,} generated", result.stdout)
