"""The registry's entries against their classes, and its handling of unknown names."""

import copy
import inspect
from dataclasses import dataclass, replace

import numpy as np
import pytest
from fitted_models import CASES, get_fitted_model
from stored_trees import CURRENT_FORMAT_DIRECTORY, set_field, write_modified_file

import xorcube as xc
from xorcube.serialization.registry import STORED_TYPES
from xorcube.serialization.stored_type import StoredEstimator, StoredStream
from xorcube.storage.container import read_file

CONSTRUCTED_TYPE_NAMES = [
    name for name, entry in STORED_TYPES.items() if not isinstance(entry, StoredStream)
]
STREAM_TYPE_NAMES = [name for name in STORED_TYPES if name not in CONSTRUCTED_TYPE_NAMES]


@dataclass
class RenamedScaler:
    """`ColumnScaler` after a rename of `inverse_scale`."""

    mean: np.ndarray
    factor: np.ndarray


def get_attribute_names(entry):
    return {entry.get_attribute_name(name) for name in entry.fields.split()}


@pytest.mark.parametrize("name", CONSTRUCTED_TYPE_NAMES)
def test_fields_match_constructor_parameters(name):
    entry = STORED_TYPES[name]
    expected = set(inspect.signature(entry.get_class()).parameters)
    if isinstance(entry, StoredEstimator):
        expected.discard("device")
    assert get_attribute_names(entry) == expected


@pytest.mark.parametrize("name", STREAM_TYPE_NAMES)
def test_fields_match_stream_state(name):
    assert name in CASES
    assert get_attribute_names(STORED_TYPES[name]) == set(get_fitted_model(name).__getstate__())


def test_each_class_has_one_entry():
    assert len({entry.get_class() for entry in STORED_TYPES.values()}) == len(STORED_TYPES)


def test_device_is_not_stored(tmp_path):
    model = copy.deepcopy(get_fitted_model("CNNClassifier")).set_params(device="cpu")
    xc.save(model, tmp_path / "model")
    assert xc.load(tmp_path / "model").device is None


@pytest.mark.parametrize(
    ("name", "type_name", "field_name"),
    [
        ("TablePacker", "TablePacker", "new_parameter"),
        ("TablePacker", "TablePacker", "new_attribute_"),
        ("TablePacker", "ColumnScaler", "new_field"),
        ("Stream", "Stream", "new_field"),
    ],
)
def test_unknown_field_raises(name, type_name, field_name, tmp_path):
    source = CURRENT_FORMAT_DIRECTORY / f"{name}.xcube"
    path = write_modified_file(
        source, tmp_path, lambda tree: set_field(tree, type_name, field_name, 1)
    )
    with pytest.raises(xc.ModelFileError, match=f"{type_name} has unknown fields.*'{field_name}'"):
        xc.load(path)


@pytest.mark.parametrize("type_name", ["NewEstimator", "FrozenStream"], ids=["new", "format 1"])
def test_unknown_type_raises(type_name, tmp_path):
    source = CURRENT_FORMAT_DIRECTORY / "TablePacker.xcube"
    path = write_modified_file(source, tmp_path, lambda tree: tree.update(part=type_name))
    with pytest.raises(xc.ModelFileError, match=f"unknown type '{type_name}'"):
        xc.load(path)


def test_attribute_names_preserve_format(tmp_path, monkeypatch):
    source = CURRENT_FORMAT_DIRECTORY / "TablePacker.xcube"
    original = xc.load(source)
    packer_entry = replace(STORED_TYPES["TablePacker"], attribute_names={"columns_": "indices_"})
    scaler_entry = replace(
        STORED_TYPES["ColumnScaler"],
        get_class=lambda: RenamedScaler,
        validate=None,
        attribute_names={"inverse_scale": "factor"},
    )
    monkeypatch.setitem(STORED_TYPES, "TablePacker", packer_entry)
    monkeypatch.setitem(STORED_TYPES, "ColumnScaler", scaler_entry)

    renamed = xc.load(source)
    assert not hasattr(renamed, "columns_")
    np.testing.assert_array_equal(renamed.indices_, original.columns_)
    np.testing.assert_array_equal(renamed.scaler_.factor, original.scaler_.inverse_scale)

    xc.save(renamed, tmp_path / "model")
    actual = read_file(tmp_path / "model")
    expected = read_file(source)
    assert actual.tree == expected.tree
    np.testing.assert_equal(actual.tensors, expected.tensors)


@pytest.mark.parametrize("name", ["CNNClassifier", "RidgeReadout"])
def test_save_unknown_fitted_attribute_raises(name, tmp_path):
    model = copy.deepcopy(get_fitted_model(name))
    model.comment_ = "added by a user"
    with pytest.raises(ValueError, match=rf"{name} has the attributes \['comment_'\].*pickle"):
        xc.save(model, tmp_path / "model")
    assert not list(tmp_path.iterdir())
