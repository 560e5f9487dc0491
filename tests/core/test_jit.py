import os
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


def test_old_code_under_a_new_index_is_not_run(tmp_path):
    """As when another process has written the one and not yet the other."""
    (tmp_path / "caller.py").write_text(CALLER)

    def run(step):
        (tmp_path / "constants.py").write_text(f"STEP = {step}")
        environment = os.environ | {"NUMBA_CACHE_DIR": ""}
        return subprocess.check_output([sys.executable, "-B", "caller.py"], cwd=tmp_path, env=environment)

    run(1)
    (code,) = tmp_path.rglob("*.nbc")
    old = code.read_bytes()
    run(2)
    code.write_bytes(old)
    assert run(2) == b"2 0\n"


def run_twice(folder, prelude="", **variables):
    (folder / "caller.py").write_text(prelude + CALLER)
    for step in (1, 2):
        (folder / "constants.py").write_text(f"STEP = {step}")
        command = [sys.executable, "-B", "caller.py"]
        done = subprocess.run(
            command, cwd=folder, env=os.environ | variables, text=True, capture_output=True, check=True
        )
        assert done.stdout.split() == [str(step), "0"]
    return done.stderr


def test_kernels_run_where_no_folder_is_writable(tmp_path):
    # Permissions do not stop root, but a file in a folder's place does.
    blocked = tmp_path / "__pycache__"
    blocked.touch()
    warning = run_twice(tmp_path, HOME=str(blocked), XDG_CACHE_HOME=str(blocked), NUMBA_CACHE_DIR="")
    assert warning.count("NUMBA_CACHE_DIR") == 1


def test_nothing_stale_runs_if_numba_drops_the_stamp_that_we_set(tmp_path):
    renamed = """
import inspect
from numba.core import caching
exec(inspect.getsource(caching.IndexDataCacheFile).replace("._source_stamp", "._other"), vars(caching))
"""
    assert "stale" in run_twice(tmp_path, renamed)


def test_a_cache_that_names_a_class_which_has_since_been_renamed_is_passed_over(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER.replace("x + STEP", "x.size").replace("(0)", "(STEP)"))
    for name in ("Before", "After"):
        shape = f"import collections\n{name} = collections.namedtuple('{name}', 'size')\nSTEP = {name}(7)"
        (tmp_path / "constants.py").write_text(shape)
        assert subprocess.check_output([sys.executable, "-B", "caller.py"], cwd=tmp_path) == b"7 0\n"
