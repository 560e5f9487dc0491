import subprocess
import sys

CALLER = """
from densewatch.jit import kernel
from constants import STEP

@kernel
def advanced(x):
    return x + STEP

print(advanced(0), len(advanced.stats.cache_hits))
"""


def test_a_kernel_is_cached_until_something_it_builds_on_changes(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)

    def run(step):
        (tmp_path / "constants.py").write_text(f"STEP = {step}")
        return subprocess.check_output([sys.executable, "-B", "caller.py"], cwd=tmp_path, text=True).split()

    assert [run(1), run(1), run(2)] == [["1", "0"], ["1", "1"], ["2", "0"]]
