"""Summarize the content of a stored file, in values that JSON can represent."""

from pathlib import Path
from typing import Any

from xorcube.serialization.files import decode_contents
from xorcube.serialization.hcnw import is_hcnw, read_hcnw
from xorcube.storage import checkpoints
from xorcube.storage.container import read_file, wrap_decode_errors
from xorcube.utils.display import format_on_one_line

_SUB_ESTIMATOR_NAMES = "packer", "reservoir", "readout", "encoder"

type Summary = dict[str, object]


def describe_file(path: Path) -> Summary:
    """Load a model, a checkpoint or compressed data, and return its summary."""
    size = {"bytes": path.stat().st_size}
    if is_hcnw(path):
        return {"holds": "model", **_describe_model(read_hcnw(path)), "format": "hcnw", **size}
    stored = read_file(path)
    content = decode_contents(path, stored)
    summary: Summary
    with wrap_decode_errors(path):
        if stored.content_type == checkpoints.CONTENT_TYPE:
            epochs = [len(net["progress"]["history"]) for net in content["nets"].values()]
            summary = {"epochs_of_each_net": epochs, "finished_arms": len(content["arms"])}
        elif isinstance(content, dict):
            row_count, code_size = content["codes"].shape
            summary = {"rows": row_count, "values_in_a_code": code_size}
            summary |= _describe_model(content["codec"])
        else:
            summary = _describe_model(content)
    origin = {"format": stored.version, "written_by": f"xorcube {stored.written_by}"}
    return {"holds": stored.content_type, **summary, **origin, **size}


def _describe_model(model: Any) -> Summary:
    """Summarize any estimator or stream, by the fitted attributes that it has."""
    summary: Summary = {"kind": type(model).__name__}
    if not hasattr(model, "fit"):
        summary["steps"] = model.n_steps
        model = model._model
    summary["settings"] = format_on_one_line(model)
    attributes = vars(model)
    if encoder := attributes.get("table_"):
        summary["target"] = encoder.target_names_
        summary["columns"] = {column.name: column.column_type for column in encoder.encodings_}
    elif "encodings_" in attributes:
        summary["columns"] = {column.name: column.column_type for column in model.encodings_}
    elif "feature_names_in_" in attributes:
        summary["columns"] = dict.fromkeys(model.feature_names_in_.tolist(), "number")
    else:
        summary["row_shape"] = list(model.sample_shape_)
    if (classes := getattr(model, "classes_", None)) is not None:
        summary["classes"] = (
            classes.astype(str) if classes.dtype.kind in "mM" else classes
        ).tolist()
    for name in _SUB_ESTIMATOR_NAMES:
        if hasattr(sub_estimator := attributes.get(f"{name}_"), "fit"):
            summary[name] = format_on_one_line(sub_estimator)
    if weight_count := getattr(attributes.get("readout_", model), "n_weights_", None):
        summary["trained_weights"] = int(weight_count)
    return summary
