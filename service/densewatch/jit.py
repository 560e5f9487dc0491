"""The one place that decides how kernels are compiled."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL while running."""
    return _cached(function)


def inlined(function: Function) -> Function:
    """Compile into each calling kernel, which spares a per-record call its array reference counting."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))


def portable(function: Function) -> Function:
    """Inlined into kernels, and plain Python to other callers, who then wait for no compiler."""
    return cast(Function, register_jitable(inline="always", error_model="numpy")(function))


def lean(function: Function) -> Function:
    """A kernel that allocates nothing, and so can pass arrays around without counting references."""
    return _cached(function, _nrt=False, no_cfunc_wrapper=True)


def lean_step(function: Function) -> Function:
    """A part of lean kernels, inlined by LLVM and not callable from Python."""
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    compile_step = numba.njit(error_model="numpy", _nrt=False, forceinline=True, **wrappers)
    return cast(Function, compile_step(function))


def _cached(function: Function, **options: bool) -> Function:
    compiled = numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function)
    # Numba checks only the kernel's own file, so after an upgrade it would run the old callees and constants.
    if index := getattr(getattr(compiled, "_cache", None), "_cache_file", None):
        index._source_stamp = _digest(Path(function.__code__.co_filename).parent)
    return cast(Function, compiled)


@cache
def _digest(package: Path) -> str:
    """Of all that a package's kernels may build on: its own modules and the top-level ones."""
    sources = sorted({*package.glob("*.py"), *Path(__file__).parent.glob("*.py")})
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
