"""The models by the names that settings give them."""

import densewatch
from densewatch.clustering.base import StreamModel
from densewatch.errors import SettingsError
from densewatch.pipeline.options import ModelName, StreamOptions

_CLASS_NAMES = {
    "denstream": "DenStream",
    "hddstream": "HDDStream",
    "hsdstream": "HSDStream",
    "hybrid-gmm": "HybridGMM",
}
_MIXTURE_WINDOW = 2000
_FLOW_RESOLUTION = 0.25  # in feature units; a narrower cluster would be one exact packet size


def model_class(name: ModelName) -> type[StreamModel]:
    found: type[StreamModel] = getattr(densewatch, _CLASS_NAMES[name])
    return found


def build_model(options: StreamOptions, *, flows: bool) -> StreamModel:
    """An empty model, or a SettingsError that names the parameter at fault."""
    model = model_class(options.model)()
    known = model.get_params()
    if unknown := options.model_params.keys() - known.keys():
        raise SettingsError(
            f"model_params: {options.model} has no {', '.join(sorted(unknown))}; it takes {', '.join(known)}"
        )
    # Flow features are in fixed units, which is what lets partitions merge.
    model.set_params(standardize=not flows)
    if flows:
        model.set_params(resolution=_FLOW_RESOLUTION)
    if options.model == "hybrid-gmm":
        model.set_params(window=_MIXTURE_WINDOW)
    model.set_params(**options.model_params)
    if options.model == "hybrid-gmm" and model.get_params()["window"] is None:
        raise SettingsError("model_params: a stream has no calls to serve as windows, so give window a size")
    try:
        model.check_params()
    except TypeError as error:
        raise SettingsError(
            f"model_params: a value for {options.model} has the wrong type: {error}"
        ) from error
    return model
