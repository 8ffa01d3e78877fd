"""Load a stored model for a command, and select where it runs."""

__lazy_modules__ = ["xorcube.backends.selection"]

from pathlib import Path
from typing import Any

import xorcube as xc
from xorcube.backends.selection import get_backend

_USAGE_BY_CLASS_NAME = {
    "ESNForecaster": "with xorcube forecast SERIES --model",
    "FaceCodec": "with xorcube compress DATA --model",
    "WorldModel": "from Python, with xc.load",
}


def check_device(device: str | None) -> None:
    """Fail before any work if `device` is unknown or unavailable."""
    if device is not None:
        get_backend(device)


def load_model(
    path: Path, n_jobs: int | None, device: str | None = None, class_name: str | None = None
) -> Any:
    """Load a model of `class_name`, or else any that predicts a label or value for each row."""
    model = xc.load(path)
    actual_name = type(model).__name__
    predicts_rows = hasattr(model, "predict") and actual_name not in _USAGE_BY_CLASS_NAME
    if not (actual_name == class_name if class_name else predicts_rows):
        default_usage = "with xorcube predict" if predicts_rows else "from Python, with xc.load"
        usage = _USAGE_BY_CLASS_NAME.get(actual_name, default_usage)
        raise ValueError(f"{path} holds a {actual_name}. Use it {usage}.")
    # The stored thread count may not suit this machine.
    parameters = {"n_jobs": n_jobs, "device": device}
    supported_names = parameters.keys() & model.get_params(deep=False).keys()
    return model.set_params(**{name: parameters[name] for name in supported_names})
