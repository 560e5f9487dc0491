"""The models by the names that settings give them."""

from densewatch.clustering.engine import Engine
from densewatch.clustering.gmm.engine import MixtureEngine
from densewatch.clustering.micro_engine import MicroClusterEngine
from densewatch.clustering.parameters import (
    DenStreamParameters,
    HDDStreamParameters,
    HSDStreamParameters,
    HybridGMMParameters,
    Parameters,
)
from densewatch.errors import SettingsError
from densewatch.pipeline.options import ModelName, StreamOptions

_PARAMETERS: dict[ModelName, type[Parameters]] = {
    "denstream": DenStreamParameters,
    "hddstream": HDDStreamParameters,
    "hsdstream": HSDStreamParameters,
    "hybrid-gmm": HybridGMMParameters,
}
_MIXTURE_WINDOW = 2000
_FLOW_RESOLUTION = 0.25  # in feature units; a narrower cluster would be one exact packet size


def model_class(name: ModelName) -> type[Engine]:
    return MixtureEngine if name == "hybrid-gmm" else MicroClusterEngine


def build_model(options: StreamOptions, *, flows: bool) -> Engine:
    """An empty model, or a SettingsError that names the parameter at fault."""
    values = _PARAMETERS[options.model]().as_dict()
    if unknown := options.model_params.keys() - values.keys():
        raise SettingsError(
            f"model_params: {options.model} has no {', '.join(sorted(unknown))}; it takes {', '.join(values)}"
        )
    # Flow features are in fixed units, which is what lets partitions merge.
    values["standardize"] = not flows
    if flows:
        values["resolution"] = _FLOW_RESOLUTION
    if options.model == "hybrid-gmm":
        values["window"] = _MIXTURE_WINDOW
    values |= options.model_params
    if options.model == "hybrid-gmm" and values["window"] is None:
        raise SettingsError("model_params: a stream has no calls to serve as windows, so give window a size")
    return model_class(options.model)(_PARAMETERS[options.model].from_dict(values))
