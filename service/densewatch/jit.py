"""The one place that decides how kernels are compiled."""

import hashlib
import logging
import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.runtime import rtsys
from numba.core.types.misc import unliteral
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])
_IMPORT = re.compile(r"^from ([\w.]+) import (\([^)]*\)|.*)", re.MULTILINE)


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL while running."""
    return _cached(function)


def portable(function: Function) -> Function:
    """Inlined into kernels, and plain Python to other callers, who then wait for no compiler."""
    return cast(Function, register_jitable(forceinline=True, error_model="numpy", _nrt=False)(function))


def lean(function: Function) -> Function:
    """A kernel that allocates nothing, and so can pass arrays around without counting references."""
    return _cached(function, _nrt=False)


def lean_step(function: Function) -> Function:
    """A part of lean kernels, inlined by LLVM and not callable from Python."""
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    compile_step = numba.njit(error_model="numpy", _nrt=False, forceinline=True, **wrappers)
    return cast(Function, _once_for_all_constants(compile_step(function)))


def _once_for_all_constants(callee: Any) -> Any:
    """Numba would compile it again for each constant argument, which LLVM folds in any case."""
    if template := getattr(callee, "get_call_template", None):
        callee.get_call_template = lambda types, named: template(tuple(map(unliteral, types)), named)
    return callee


def _cached(function: Function, **options: bool) -> Function:
    njit = partial(numba.njit, function, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
    try:
        compiled = _once_for_all_constants(njit(cache=True))
    except RuntimeError:
        _warn_once("no folder for them is writable. Set NUMBA_CACHE_DIR to one that is")
        return cast(Function, njit())
    # Numba checks only the kernel's own file, so after an upgrade it would run the old callees and constants.
    stored: Any = getattr(compiled, "_cache", None)
    index: Any = getattr(stored, "_cache_file", None)
    if hasattr(index, "_source_stamp") and hasattr(index, "_version"):
        index._source_stamp = _digest(function.__module__, Path(function.__code__.co_filename))
        # Only the version is compared before the index is unpickled, which fails if a class in it has gone.
        index._version = index._version, index._source_stamp
        _label_entries(index)
    elif not numba.config.DISABLE_JIT:
        _warn_once(f"Numba {numba.__version__} cannot be told when they are stale. See constraints.txt")
        return cast(Function, njit())
    if hasattr(stored, "_load_overload"):
        stored.load_overload = partial(_load, stored)
    return cast(Function, compiled)


def _label_entries(index: Any) -> None:
    """Numba writes the index before the code, so another process could find other code under a new entry."""
    save, load, stamp = index.save, index.load, index._source_stamp

    def load_if_labelled(key: Any) -> Any:
        entry = load(key)
        return entry[1] if entry and entry[0] == (stamp, key) else None

    index.save, index.load = lambda key, code: save(key, ((stamp, key), code)), load_if_labelled


def _load(stored: Any, signature: Any, context: Any) -> Any:
    """Numba's own loader first imports the whole compiler, and SciPy with it, which only a miss needs."""
    rtsys.initialize(context)
    return stored._load_overload(signature, context)


@cache
def _warn_once(reason: str) -> None:
    logging.getLogger(__name__).warning("Kernels are compiled at each start, which is slow: %s", reason)


@cache
def _digest(module: str, source: Path) -> str:
    """Of all that a module's kernels may build on: itself, and what it imports from its own tree."""
    root = source.parents[module.count(".")]
    sources, waiting = {source}, [source]
    while waiting:
        found = _imports(root, waiting.pop()) - sources
        sources |= found
        waiting += found
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(sources))).hexdigest()


@cache
def _imports(root: Path, source: Path) -> set[Path]:
    found = set()
    for package, names in _IMPORT.findall(source.read_text("utf-8")):
        base = root.joinpath(*package.split("."))
        found.add(base.with_suffix(".py"))
        if base.is_dir():
            found |= {base / f"{name}.py" for name in re.findall(r"\w+", names)}
    return set(filter(Path.is_file, found))
