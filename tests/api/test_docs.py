import re
import subprocess
from pathlib import Path

import pytest

from tests.api.service import SCANNER, serving
from tests.support.programs import require

DOCS = Path(__file__).parents[2] / "docs"
CURL = re.compile(r"^curl .*(?:\n  .*)*", re.MULTILINE)


@pytest.mark.parametrize("page", ["api.md", "alerts.md", "outputs.md"])
def test_every_curl_example_succeeds(worked_state, tmp_path, page):
    require("curl")
    examples = CURL.findall((DOCS / page).read_text())
    assert examples
    (tmp_path / "read.token").write_text("unneeded")
    with serving(worked_state) as api:
        alert = api.get(f"/v1/alerts?cidr={SCANNER}").json()["items"][0]
        silence = api.post("/v1/silences", json={"port": 1}).json()
        for example in examples:
            command = (
                example.replace("localhost:8080", f"localhost:{api.base_url.port}")
                .replace('"ID"', f'"{alert["id"]}"')
                .replace("alerts/ID", f"alerts/{alert['id']}")
                .replace("silences/ID", f"silences/{silence['id']}")
            )
            result = subprocess.run(
                ["sh", "-c", f"{command} --fail-with-body --noproxy localhost"],
                cwd=tmp_path,
                capture_output=True,
                text=True,
                check=False,
            )
            assert result.returncode == 0, f"{example}\n{result.stdout}"
