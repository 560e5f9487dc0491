import subprocess
import sys
from types import SimpleNamespace

import pytest
from numba.core import event

from densewatch.cli import first_start
from densewatch.feeds.parsing import columns, protobuf

KERNELS_LEFT_OUT = """
import sys
from numba.core.dispatcher import Dispatcher
from densewatch.demo.precompile import precompile_everything

precompile_everything()
modules = [module for name, module in sys.modules.items() if name.startswith("densewatch")]
kernels = {one for module in modules for one in vars(module).values() if isinstance(one, Dispatcher)}
called = {one.py_func.__globals__.get(name) for one in kernels for name in one.py_func.__code__.co_names
          if isinstance(one.py_func.__globals__.get(name), Dispatcher)}
for kernel in kernels - called:
    if kernel.stats.cache_path and not kernel.signatures:
        print(kernel.py_func.__module__, kernel.py_func.__name__)
"""


def test_compile_leaves_no_kernel_for_later():
    assert subprocess.check_output([sys.executable, "-c", KERNELS_LEFT_OUT], text=True) == ""


@pytest.mark.parametrize("job", first_start.JOBS)
def test_each_helper_runs_to_its_end(job):
    subprocess.run([sys.executable, "-m", first_start.__name__, job], check=True)


@pytest.mark.parametrize(("kernel", "expected"), [(columns._read, 2), (protobuf._split, 0)])
def test_they_start_once_if_the_cache_is_empty_and_do_not_outlive_the_command(monkeypatch, kernel, expected):
    started = []

    def start(*arguments, **options):
        started.append(subprocess.Popen(*arguments, **options))
        return started[-1]

    monkeypatch.setattr(first_start, "subprocess", SimpleNamespace(Popen=start, DEVNULL=subprocess.DEVNULL))
    with first_start.helper_compilers():
        for _ in range(2):
            with event.trigger_event("numba:compile", data={"dispatcher": kernel}):
                pass
    assert len(started) == expected
    assert all(process.returncode is not None for process in started)
