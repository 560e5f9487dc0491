import platform
import subprocess
import sys

import pytest

# Tables that are never written, each made just after a temporary was freed. Prints the MB that they took.
TABLES = """
import mmap, sys
import numpy as np
from densewatch.kafka.worker.allocator import spare_memory

def resident():
    return int(open("/proc/self/statm").read().split()[1]) * mmap.PAGESIZE >> 20

if sys.argv[1] == "spare":
    spare_memory()
before, tables = resident(), []
for _ in range(200):
    np.ones(60_000)
    tables.append(np.zeros(50_000))
print(resident() - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="tunes glibc's allocator")
def test_unused_tables_take_no_memory():
    usual, spared = (
        int(subprocess.check_output([sys.executable, "-c", TABLES, way])) for way in ("usual", "spare")
    )
    assert spared < usual / 5
