"""Keeps a worker with many partitions from holding memory that it does not use."""

import ctypes
import platform

MANY_PARTITIONS = 100  # sparing saves under 1 MiB for each, and its page faults cost a sixth of the speed
_M_MMAP_THRESHOLD, _OWN_PAGES_BYTES = -3, 32 * 1024  # see mallopt(3)


def spare_memory() -> None:
    """Have glibc give each larger block pages of its own, which cost nothing until written or once freed.

    Otherwise it carves them from the heap, where the unused parts of each partition's tables are resident and
    checkpoints leave holes. The large batches of a worker with few partitions would be slower this way.
    Each call also returns the heap's free pages to the system.
    """
    if platform.libc_ver()[0] == "glibc":
        glibc = ctypes.CDLL(None)
        glibc.mallopt(_M_MMAP_THRESHOLD, _OWN_PAGES_BYTES)
        glibc.malloc_trim(0)
