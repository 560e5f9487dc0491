"""Kernels without reference counting."""

from typing import cast

import numba

from densewatch.jit import Function


def lean(function: Function) -> Function:
    """A kernel that allocates nothing, and so can pass arrays around without counting references."""
    compile_lean = numba.njit(cache=True, nogil=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True)
    return cast(Function, compile_lean(function))


def lean_step(function: Function) -> Function:
    """A part of lean kernels, inlined by LLVM and not callable from Python."""
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    compile_step = numba.njit(error_model="numpy", _nrt=False, forceinline=True, **wrappers)
    return cast(Function, compile_step(function))
