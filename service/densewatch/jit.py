"""The one place that decides how kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL while running."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def inlined(function: Function) -> Function:
    """Compile into each calling kernel, which spares a per-record call its array reference counting."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))


def lean(function: Function) -> Function:
    """A kernel that allocates nothing, and so can pass arrays around without counting references."""
    compile_lean = numba.njit(cache=True, nogil=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True)
    return cast(Function, compile_lean(function))


def lean_step(function: Function) -> Function:
    """A part of lean kernels, inlined by LLVM and not callable from Python."""
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    compile_step = numba.njit(error_model="numpy", _nrt=False, forceinline=True, **wrappers)
    return cast(Function, compile_step(function))
