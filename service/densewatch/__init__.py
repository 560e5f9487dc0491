"""Stream clustering that needs no tuning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from densewatch.clustering.estimators import DenStream, HDDStream, HSDStream, HybridGMM

__version__ = "0.2.0"
__all__ = ["DenStream", "HDDStream", "HSDStream", "HybridGMM"]


def __getattr__(name: str) -> Any:
    # Models load on first use, so that the command line starts without Numba and scikit-learn.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("densewatch.clustering.estimators"), name)


def __dir__() -> list[str]:
    return __all__
