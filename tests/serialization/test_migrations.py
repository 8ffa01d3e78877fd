"""The conversion of format-1 files."""

from pathlib import Path

import numpy as np
import pytest
from stored_trees import (
    STORED_DIRECTORY,
    collect_field_names,
    set_field,
    write_modified_file,
)

import xorcube as xc
from xorcube.serialization.registry import _MIGRATIONS, STORED_TYPES
from xorcube.serialization.stored_type import Migration
from xorcube.storage.container import read_file

FORMAT_1_DIRECTORY = STORED_DIRECTORY / "format-1"
STREAM_DIRECTORIES = sorted(Path(__file__).parent.glob("format_1_streams/dim-*"))
FORMAT_1_TYPE_COUNT = 57
FORMAT_1_ESTIMATOR_NAMES = [
    path.stem for path in sorted(FORMAT_1_DIRECTORY.glob("*.xcube")) if path.stem in xc.__all__
]


@pytest.fixture(scope="module")
def format_1_type_names():
    trees = [read_file(path).tree for path in FORMAT_1_DIRECTORY.glob("*.xcube")]
    return set(collect_field_names(trees)) - {"Generator"}  # built into the storage layer


@pytest.fixture(params=STREAM_DIRECTORIES, ids=lambda path: path.name)
def stream_directory(request):
    return request.param


@pytest.fixture
def expected_outputs(stream_directory):
    with np.load(stream_directory / "outputs.npz") as outputs:
        return dict(outputs)


def test_every_format_1_type_maps_to_stored_type(format_1_type_names):
    assert len(format_1_type_names) == FORMAT_1_TYPE_COUNT
    for name in format_1_type_names:
        migration = _MIGRATIONS[1].get(name, Migration())
        assert (migration.type_name or name) in STORED_TYPES


def test_every_migration_reads_format_1_type(format_1_type_names):
    assert set(_MIGRATIONS[1]) <= format_1_type_names


def test_user_attribute_loads_and_raises_on_save(tmp_path):
    path = write_modified_file(
        FORMAT_1_DIRECTORY / "TablePacker.xcube",
        tmp_path,
        lambda tree: set_field(tree, "TablePacker", "comment_", "added by a user"),
    )
    model = xc.load(path)
    assert model.comment_ == "added by a user"
    with pytest.raises(ValueError, match=r"\['comment_'\].*Delete them, or use pickle"):
        xc.save(model, tmp_path / "model")
    del model.comment_
    xc.save(model, tmp_path / "model")


def test_unknown_parameter_raises(tmp_path):
    path = write_modified_file(
        FORMAT_1_DIRECTORY / "TablePacker.xcube",
        tmp_path,
        lambda tree: set_field(tree, "TablePacker", "new_parameter", 1),
    )
    with pytest.raises(xc.ModelFileError, match=r"unknown fields \['new_parameter'\]"):
        xc.load(path)


@pytest.mark.parametrize("type_name", FORMAT_1_ESTIMATOR_NAMES)
def test_unfitted_estimator_loads_as_parameter(type_name, tmp_path):
    node = {"part": type_name, "fields": {}}
    path = write_modified_file(
        FORMAT_1_DIRECTORY / "CubeRegressor.xcube",
        tmp_path,
        lambda tree: set_field(tree, "CubeRegressor", "augment", node),
    )
    estimator = xc.load(path).augment
    assert vars(estimator) == vars(getattr(xc, type_name)())


def test_format_1_stream_state_is_converted(stream_directory, expected_outputs):
    assert read_file(stream_directory / "Stream.xcube").version == 1
    stream = xc.load(stream_directory / "Stream.xcube")
    inputs = expected_outputs["inputs"]
    np.testing.assert_array_equal(stream.state, expected_outputs["state"])
    np.testing.assert_allclose(stream.run(inputs), expected_outputs["states"], atol=1e-5)
    np.testing.assert_allclose(
        stream.reset().run(inputs), expected_outputs["states_after_reset"], atol=1e-5
    )


def test_format_1_regressor_stream_state_is_converted(stream_directory, expected_outputs):
    stream = xc.load(stream_directory / "RegressorStream.xcube")
    predictions = stream.run(expected_outputs["inputs"])
    np.testing.assert_allclose(predictions, expected_outputs["predictions"], atol=2e-3)


def test_format_1_forecast_state_is_converted(stream_directory, expected_outputs):
    forecast = xc.load(stream_directory / "ESNForecaster.xcube").forecast(3)
    np.testing.assert_allclose(forecast, expected_outputs["forecast"], atol=2e-3)
