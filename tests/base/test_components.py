"""How a model calls its components: third-party ones, subclasses, and xorcube's own."""

import sys
from contextlib import contextmanager

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import xorcube as xc
from xorcube.base.validation import check_finite_array, validate_features
from xorcube.preprocessing.duplicates import find_duplicate_groups


class RecordingTransformer(TransformerMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None):
        self.fit_arguments_ = {"X": X, "y": y, "sample_weight": sample_weight}
        return self

    def transform(self, X):
        return -X


class RecordingClassifier(ClassifierMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None):
        self.fit_arguments_ = {"X": X, "y": y, "sample_weight": sample_weight}
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return np.repeat(self.classes_[-1], len(X))


class GroupAwareClassifier(RecordingClassifier):
    def fit(self, X, y, duplicate_groups=None):
        self.duplicate_groups_ = duplicate_groups
        return super().fit(X, y)


class FitOverrideMixin:
    def fit(self, X, y=None):
        super().fit(X, y)
        self.used_public_fit_ = True
        return self


class PredictOverrideMixin:
    def predict(self, X):
        return np.repeat(self.classes_[-1], len(X))


class TransformOverrideMixin:
    def transform(self, X):
        return np.zeros_like(super().transform(X))


def make_subclass(mixin, base_class):
    return type(f"Custom{base_class.__name__}", (mixin, base_class), {"__module__": __name__})


def make_classifier(**components):
    defaults = {"packer": xc.TablePacker(4), "reservoir": xc.ReservoirEncoder(4)}
    return xc.CubeClassifier(**defaults | components, random_state=0)


@contextmanager
def record_calls(function):
    """Yield a list of each call's arguments, whichever module has imported `function`."""
    calls = []

    def record_call(frame, event, argument):
        if event == "call" and frame.f_code is function.__code__:
            calls.append(dict(frame.f_locals))

    previous_profiler = sys.getprofile()
    sys.setprofile(record_call)
    try:
        yield calls
    finally:
        sys.setprofile(previous_profiler)


def test_third_party_components_use_public_methods(wine):
    X, class_indices = wine
    y = np.array(["red", "rosé", "white"])[class_indices]
    sample_weight = np.linspace(1, 2, len(X))
    model = make_classifier(
        packer=RecordingTransformer(),
        reservoir=RecordingTransformer(),
        readout=RecordingClassifier(),
    ).fit(X, y, sample_weight)

    np.testing.assert_equal(
        model.packer_.fit_arguments_, {"X": X, "y": y, "sample_weight": sample_weight}
    )
    np.testing.assert_array_equal(model.reservoir_.fit_arguments_["X"], -X)
    np.testing.assert_equal(
        model.readout_.fit_arguments_, {"X": X, "y": y, "sample_weight": sample_weight}
    )
    for component in model.packer_, model.reservoir_, model.readout_:
        assert type(component.fit_arguments_["X"]) is np.ndarray
    assert set(model.predict(X)) == {"white"}


def test_sklearn_components_match_pipeline(wine):
    X, y = wine
    model = make_classifier(
        packer=StandardScaler(), reservoir="passthrough", readout=LogisticRegression()
    ).fit(X, y)
    pipeline = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
    for method in "predict", "predict_proba", "decision_function":
        np.testing.assert_allclose(getattr(model, method)(X), getattr(pipeline, method)(X))


def test_third_party_readout_gets_augmented_copies(digits):
    X, y = digits
    model = xc.CubeClassifier(
        reservoir="passthrough", readout=RecordingClassifier(), augment=xc.Augment(shift=1)
    ).fit(X, y)
    np.testing.assert_array_equal(model.readout_.fit_arguments_["y"], np.tile(y, 5))
    original, *copies = np.split(model.readout_.fit_arguments_["X"], 5)
    np.testing.assert_array_equal(original, model.stages(X)[1])
    assert not any(np.array_equal(copy, original) for copy in copies)


def test_non_finite_transformer_output_raises(wine):
    reservoir = FunctionTransformer(lambda X: np.full(X.shape, np.nan))
    with pytest.raises(ValueError, match="output of FunctionTransformer contains NaN"):
        make_classifier(reservoir=reservoir).fit(*wine)


@pytest.mark.parametrize(
    ("model_class", "readout", "task"),
    [
        (xc.CubeClassifier, Ridge(), "classifier"),
        (xc.CubeClassifier, xc.CNNRegressor(epochs=1), "classifier"),
        (xc.CubeRegressor, KNeighborsClassifier(), "regressor"),
        (xc.CubeRegressor, xc.CNNClassifier(epochs=1), "regressor"),
    ],
)
def test_readout_for_other_task_raises(model_class, readout, task, wine):
    with pytest.raises(ValueError, match=f"readout must be a {task}"):
        model_class(reservoir="passthrough", readout=readout).fit(*wine)


def test_sample_weight_unsupported_by_readout_raises(wine):
    X, y = wine
    with pytest.raises(ValueError, match="KNeighborsClassifier takes no sample weights"):
        make_classifier(readout=KNeighborsClassifier()).fit(X, y, np.ones(len(X)))


@pytest.mark.parametrize(
    ("name", "base_class", "params"),
    [
        ("packer", xc.TablePacker, {"dim": 4}),
        ("reservoir", xc.ReservoirEncoder, {"dim": 4}),
        ("readout", xc.RidgeReadout, {}),
        ("readout", xc.CNNClassifier, {"epochs": 2}),
    ],
)
def test_subclass_fit_is_called(name, base_class, params, wine):
    X, y = wine
    component = make_subclass(FitOverrideMixin, base_class)(**params)
    model = make_classifier(**{name: component}).fit(X, y)
    assert getattr(model, f"{name}_").used_public_fit_
    reference = make_classifier(**{name: base_class(**params)}).fit(X, y)
    np.testing.assert_array_equal(model.predict_proba(X), reference.predict_proba(X))


@pytest.mark.parametrize(
    ("base_class", "params"), [(xc.RidgeReadout, {}), (xc.CNNClassifier, {"epochs": 2})]
)
def test_subclass_predict_is_called(base_class, params, wine):
    X, y = wine
    readout = make_subclass(PredictOverrideMixin, base_class)(**params)
    assert set(make_classifier(readout=readout).fit(X, y).predict(X)) == {2}


@pytest.mark.parametrize(
    ("name", "base_class", "stage_index"),
    [("packer", xc.TablePacker, 0), ("reservoir", xc.ReservoirEncoder, 1)],
)
def test_subclass_transform_is_called(name, base_class, stage_index, wine):
    X, y = wine
    component = make_subclass(TransformOverrideMixin, base_class)(dim=4)
    model = make_classifier(**{name: component}).fit(X, y)
    assert not model.stages(X)[stage_index].any()


@pytest.mark.parametrize(
    ("dataset", "components"),
    [
        ("wine", {}),
        ("wine", {"reservoir": xc.ReservoirEncoder(4), "readout": xc.CNNClassifier(epochs=1)}),
        ("digits", {"readout": xc.CNNClassifier(epochs=1), "augment": xc.Augment(shift=1)}),
    ],
    ids=["default", "reservoir and cnn", "augmented images"],
)
@pytest.mark.parametrize("validator", [validate_features, check_finite_array])
def test_input_is_validated_once(dataset, components, validator, request):
    X, y = request.getfixturevalue(dataset)
    model = xc.CubeClassifier(**components)
    for method, arguments in ("fit", [X, y]), ("predict", [X]), ("predict_proba", [X]):
        with record_calls(validator) as calls:
            getattr(model, method)(*arguments)
        assert [call["name"] for call in calls].count("X") == 1, method


@pytest.mark.parametrize(
    ("model_class", "readout", "expected_count"),
    [
        (xc.CubeClassifier, KNeighborsClassifier(), 0),
        (xc.CubeClassifier, xc.CNNClassifier(epochs=1, validation_fraction=0), 0),
        (xc.CubeRegressor, xc.CNNRegressor(epochs=1, validation_fraction=0), 0),
        (xc.CubeRegressor, xc.RidgeReadout(1.0), 0),
        (xc.CubeClassifier, xc.RidgeReadout(), 1),
        (xc.CubeClassifier, xc.CNNClassifier(epochs=1), 1),
        (xc.CubeRegressor, xc.CNNRegressor(epochs=1, refit_head=True), 1),
    ],
    ids=repr,
)
def test_duplicates_searched_only_when_needed(model_class, readout, expected_count, wine):
    # Without a packer, a regressor fits no extrapolator, whose own ridge would search.
    model = model_class(packer="passthrough", reservoir=xc.ReservoirEncoder(4), readout=readout)
    with record_calls(find_duplicate_groups) as calls:
        model.fit(*wine)
    assert len(calls) == expected_count


def test_third_party_readout_gets_duplicate_groups(wine):
    X, y = wine
    model = make_classifier(readout=GroupAwareClassifier()).fit(np.r_[X, X], np.r_[y, y])
    original_groups, copy_groups = np.split(model.readout_.duplicate_groups_, 2)
    np.testing.assert_array_equal(copy_groups, original_groups)
    assert len(set(original_groups)) == len(X)


@pytest.mark.parametrize("name", ["packer", "reservoir"])
@pytest.mark.parametrize(
    "transformer",
    [
        xc.Augment(),
        xc.FaceCodec(3, decoder="linear"),
        xc.ImagePacker(),
        xc.ReservoirEncoder(),
        xc.StreamReservoir(5),
        xc.TableEncoder(),
        xc.TablePacker(),
    ],
    ids=lambda transformer: type(transformer).__name__,
)
def test_any_native_transformer_is_a_component(wine, name, transformer):
    components = {"packer": xc.TablePacker(), "reservoir": "passthrough", name: transformer}
    assert xc.CubeClassifier(**components, random_state=0).fit(*wine).score(*wine) > 0.7


def test_esn_calls_overridden_reservoir_fit():
    class MarkedReservoir(xc.StreamReservoir):
        def fit(self, X, y=None):
            super().fit(X)
            self.is_marked_ = True
            return self

    wave = np.sin(np.arange(100))
    assert xc.ESNRegressor(reservoir=MarkedReservoir(4)).fit(wave, wave).reservoir_.is_marked_
