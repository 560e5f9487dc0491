"""Stream clustering that needs no tuning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from densewatch.clustering.denstream import DenStream
    from densewatch.clustering.gmm import HybridGMM
    from densewatch.clustering.projected import HDDStream, HSDStream

__version__ = "0.2.0"
__all__ = ["DenStream", "HDDStream", "HSDStream", "HybridGMM"]

_MODULES = {
    "DenStream": "denstream",
    "HDDStream": "projected",
    "HSDStream": "projected",
    "HybridGMM": "gmm",
}


def __getattr__(name: str) -> Any:
    # Models load on first use, so that the command line starts without Numba and scikit-learn.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"densewatch.clustering.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
