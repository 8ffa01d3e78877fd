import copy
import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
from fitted_models import (
    CASES,
    DRIVE,
    FRAME,
    LABELS,
    MIXED,
    TABLE,
    VALUES,
    WAVE,
    compute_outputs,
    fit_with_checkpoint,
    get_fitted_model,
)
from hypothesis import given
from hypothesis import strategies as st
from safetensors import safe_open
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from stored_trees import (
    CURRENT_FORMAT_DIRECTORY,
    STORED_DIRECTORY,
    collect_field_names,
    iter_nodes,
    set_field,
    write_modified_file,
)

import xorcube as xc
from xorcube.io.archives import Archive
from xorcube.serialization.registry import STORED_TYPES, Registry
from xorcube.storage import container
from xorcube.storage.tree import encode_tree

FORMAT_DIRECTORIES = sorted(STORED_DIRECTORY.glob("format-*"))


def save_and_load(model, directory, **options):
    xc.save(model, directory / "model.xcube", **options)
    return xc.load(directory / "model.xcube")


@pytest.mark.parametrize("name", CASES)
def test_save_load_round_trip_is_exact(name, tmp_path):
    loaded = save_and_load(get_fitted_model(name), tmp_path)
    assert type(loaded) is type(get_fitted_model(name))
    np.testing.assert_equal(
        compute_outputs(name, loaded), compute_outputs(name, get_fitted_model(name))
    )
    xc.save(loaded, tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "model.xcube").read_bytes()


def test_every_public_estimator_has_case():
    public = [getattr(xc, name) for name in xc.__all__]
    estimators = {
        cls.__name__ for cls in public if isinstance(cls, type) and issubclass(cls, BaseEstimator)
    }
    assert estimators <= set(CASES)


@pytest.mark.parametrize(
    "path", sorted(STORED_DIRECTORY.glob("*/*.xcube")), ids=lambda path: path.stem
)
def test_stored_models_reproduce_outputs(path):
    with np.load(path.with_suffix(".npz")) as stored:
        for actual, expected in zip(
            compute_outputs(path.stem, xc.load(path)), stored.values(), strict=True
        ):
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(actual, expected, rtol=2e-3, atol=2e-3)
            else:
                np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("directory", FORMAT_DIRECTORIES, ids=lambda path: path.name)
def test_stored_models_partial_fit_and_save(directory, tmp_path):
    targets = {"CNNClassifier": LABELS, "CNNRegressor": TABLE[:, :2], "LCNRegressor": VALUES}
    for name, y in targets.items():
        model = xc.load(directory / f"{name}.xcube")
        epoch_count = len(model.history_)
        assert len(save_and_load(model.partial_fit(TABLE, y), tmp_path).history_) == epoch_count + 1
    for path in directory.glob("*.xcube"):
        model = xc.load(path)
        expected = compute_outputs(path.stem, model)
        np.testing.assert_equal(
            compute_outputs(path.stem, save_and_load(model, tmp_path)), expected
        )


@pytest.mark.parametrize("directory", FORMAT_DIRECTORIES, ids=lambda path: path.name)
def test_stored_checkpoint_and_archive_load(directory, tmp_path):
    rows = Archive.load(directory / "compressed.data").decode_rows()[:8]
    np.testing.assert_allclose(rows, np.load(directory / "compressed.npy"), atol=1e-6)
    resumed = fit_with_checkpoint(shutil.copy(directory / "run.ckpt", tmp_path))
    np.testing.assert_allclose(
        resumed.weights_[0][0], fit_with_checkpoint(None).weights_[0][0], atol=1e-4
    )


def test_stored_files_cover_current_types_and_fields():
    """If this fails, the format has changed: add a file for a new type, or a migration."""
    stored = collect_field_names(
        container.read_file(path).tree for path in CURRENT_FORMAT_DIRECTORY.glob("*.xcube")
    )
    assert set(STORED_TYPES) <= set(stored)
    current = collect_field_names(
        encode_tree(get_fitted_model(name), Registry(with_rows=True))[0] for name in CASES
    )
    assert current == {type_name: stored[type_name] for type_name in current}


def test_loaded_models_continue_exactly_in_new_process(tmp_path):
    stream = get_fitted_model("RegressorStream").copy()
    cnn = copy.deepcopy(get_fitted_model("CNNClassifier"))
    xc.save(stream, tmp_path / "stream")
    xc.save(cnn, tmp_path / "cnn")
    np.savez(tmp_path / "data.npz", u=DRIVE[70:], y=WAVE[70:], X=TABLE, labels=LABELS)
    script = """
import numpy as np, xorcube as xc
data = np.load("data.npz")
cnn = xc.load("cnn").partial_fit(data["X"], data["labels"])
np.savez("out.npz", xc.load("stream").run(data["u"], data["y"]), cnn.predict_proba(data["X"]))
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    expected = (
        stream.run(DRIVE[70:], WAVE[70:]),
        cnn.partial_fit(TABLE, LABELS).predict_proba(TABLE),
    )
    with np.load(tmp_path / "out.npz") as actual:
        np.testing.assert_equal(tuple(actual.values()), expected)


def test_file_is_valid_safetensors(tmp_path):
    xc.save(get_fitted_model("CubeRegressor"), tmp_path / "model")
    with safe_open(tmp_path / "model", "np") as file:
        assert json.loads(file.metadata()["xorcube"])["tree"]["part"] == "CubeRegressor"
        coef = file.get_tensor("readout_.coef_")
    np.testing.assert_array_equal(coef, get_fitted_model("CubeRegressor").readout_.coef_)


@pytest.mark.parametrize(
    "y",
    [
        np.array([2**62, -1]),
        np.array([3.0, 7.0], np.float32),
        np.array(["a\0b", '"\\\n😀'], object),
        np.array(["2024-01-01", "2025-01-01"], "M8[D]"),
    ],
    ids=["integers", "floats", "text", "dates"],
)
def test_labels_and_parameters_round_trip(y, tmp_path):
    params = {}
    if y.dtype.kind != "M":
        params["random_state"] = np.random.RandomState(0)
        params["class_weight"] = {y.tolist()[0]: np.float32(2)}
    model = xc.CubeClassifier(reservoir=xc.ReservoirEncoder(np.int64(3)), **params)
    loaded = save_and_load(model.fit(TABLE, np.tile(y, 60)), tmp_path)
    assert loaded.classes_.dtype == model.classes_.dtype
    np.testing.assert_array_equal(loaded.classes_, model.classes_)
    assert loaded.class_weight == model.class_weight
    if params:
        expected = clone(model).fit(TABLE, np.tile(y, 60)).predict(TABLE)
        actual = clone(loaded).fit(TABLE, np.tile(y, 60)).predict(TABLE)
        np.testing.assert_array_equal(actual, expected)


def test_loaded_model_checks_feature_names(tmp_path):
    with pytest.raises(ValueError, match="feature names should match"):
        save_and_load(get_fitted_model("CubeRegressor"), tmp_path).predict(FRAME.iloc[:, ::-1])


def test_loaded_table_model_accepts_reordered_columns(tmp_path):
    model = save_and_load(get_fitted_model("CubeClassifier-table"), tmp_path)
    shuffled = MIXED.iloc[:, ::-1].rename(columns=str.upper).assign(extra="x")
    np.testing.assert_array_equal(model.predict_proba(shuffled), model.predict_proba(MIXED))


@pytest.mark.parametrize("n_samples", [3, 60])
def test_save_ridge_omits_samples(n_samples, tmp_path):
    X = TABLE[:n_samples]
    y = VALUES[:n_samples]
    loaded = save_and_load(xc.RidgeReadout(0.1).partial_fit(X, y), tmp_path)
    assert X[1].tobytes() not in (tmp_path / "model.xcube").read_bytes()
    loaded.partial_fit(TABLE[n_samples : n_samples + 1], VALUES[n_samples : n_samples + 1])
    reference = xc.RidgeReadout(0.1).fit(TABLE[: n_samples + 1], VALUES[: n_samples + 1])
    np.testing.assert_allclose(loaded.coef_, reference.coef_)

    ridge = xc.RidgeReadout().fit(X, y)
    assert save_and_load(ridge, tmp_path).partial_fit(TABLE, VALUES).score(TABLE, VALUES) > 0.5
    exact = save_and_load(ridge, tmp_path, with_rows=True).partial_fit(TABLE, VALUES)
    np.testing.assert_array_equal(exact.coef_, ridge.partial_fit(TABLE, VALUES).coef_)


class RidgeSubclass(xc.RidgeReadout):
    pass


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (xc.CubeClassifier(readout=RidgeClassifier()), "readout is sklearn.*RidgeClassifier"),
        (make_pipeline(xc.RidgeReadout()), "The model is sklearn.pipeline.Pipeline"),
        (RidgeSubclass(), "RidgeSubclass"),
    ],
)
def test_unsupported_component_raises_on_save(model, message, tmp_path):
    path = tmp_path / "model"
    path.write_text("previous content")
    with pytest.raises(ValueError, match=f"{message}.*pickle"):
        xc.save(model.fit(TABLE, LABELS), path)
    assert path.read_text() == "previous content"
    if not isinstance(model, RidgeSubclass):
        assert pickle.loads(pickle.dumps(model)).score(TABLE, LABELS) == model.score(TABLE, LABELS)


def test_save_invalid_argument_raises(tmp_path):
    with pytest.raises(NotFittedError):
        xc.save(xc.CubeClassifier(), tmp_path / "model")
    with pytest.raises(ValueError, match="estimator or a live stream"):
        xc.save([1], tmp_path / "model")
    with pytest.raises(ValueError, match="model comes first"):
        xc.save("model", get_fitted_model("RidgeReadout"))
    assert not list(tmp_path.iterdir())


def test_load_foreign_file_raises(tmp_path):
    path = tmp_path / "file"
    for content, message in [
        (b"", "not an xorcube file"),
        (safetensors.numpy.save({"w": np.ones(2)}, {"format": "pt"}), "not an xorcube file"),
        (pickle.dumps(get_fitted_model("RidgeReadout")), "looks like a pickle"),
        ((CURRENT_FORMAT_DIRECTORY / "run.ckpt").read_bytes(), "checkpoint"),
    ]:
        path.write_bytes(content)
        with pytest.raises(xc.ModelFileError, match=message):
            xc.load(path)


def test_load_newer_format_raises(tmp_path, monkeypatch):
    path = tmp_path / "file"
    with monkeypatch.context() as patcher:
        patcher.setattr(container, "FORMAT_VERSION", container.FORMAT_VERSION + 1)
        xc.save(get_fitted_model("RidgeReadout"), path)
    with pytest.raises(xc.ModelFileError, match="Upgrade xorcube"):
        xc.load(path)


@pytest.mark.parametrize(
    ("name", "type_name", "field", "value"),
    [
        ("CNNClassifier", "CNNArchitecture", "dim", 19),
        ("CNNClassifier", "CNNArchitecture", "dim", 10**9),
        ("CNNClassifier", "CNNArchitecture", "n_outputs", 10**12),
        ("CNNClassifier", "CNNClassifier", "sample_shape_", {"tuple": [4000]}),
        ("CNNClassifier", "CNNClassifier", "predict", 1),
        ("CNNClassifier", "CNNClassifier", "scaler_", {"part": "os.system", "fields": {}}),
        ("LCNRegressor", "LCNArchitecture", "depth", 10**12),
        ("ReservoirEncoder", "EpisodeParameters", "n_slices", 64),
        ("ESNForecaster", "StreamParameters", "lags", {"tuple": [10**15]}),
        ("RegressorStream", "StreamParameters", "n_slices", 2),
    ],
)
def test_inconsistent_sizes_raise(name, type_name, field, value, tmp_path):
    path = write_modified_file(
        CURRENT_FORMAT_DIRECTORY / f"{name}.xcube",
        tmp_path,
        lambda tree: set_field(tree, type_name, field, value),
    )
    with pytest.raises((xc.ModelFileError, xc.TooLargeError)):
        xc.load(path)


@given(st.sampled_from(list(CASES)), st.data())
def test_mutated_tree_loads_or_raises_model_file_error(tmp_path_factory, name, data):
    def mutate_tree(tree):
        node = data.draw(st.sampled_from([node for node in iter_nodes(tree) if node]))
        key = data.draw(st.sampled_from(list(node if isinstance(node, dict) else range(len(node)))))
        node[key] = data.draw(
            st.sampled_from([None, -1, 0, 7, 2**40, 0.5, "x", [], {}, {"same": ""}])
        )

    path = write_modified_file(
        CURRENT_FORMAT_DIRECTORY / f"{name}.xcube", tmp_path_factory.getbasetemp(), mutate_tree
    )
    try:
        loaded = xc.load(path)
    except (xc.ModelFileError, xc.TooLargeError):
        return
    assert type(loaded).__module__.startswith("xorcube.")
