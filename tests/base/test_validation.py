"""Invalid and unusual input, for each estimator."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import r2_score
from sklearn.model_selection import StratifiedKFold, cross_val_score

import xorcube as xc

CLASSIFIERS = [
    xc.CubeClassifier(random_state=0),
    xc.CNNClassifier(epochs=40, random_state=0),
    xc.RidgeReadout(task="classification"),
]
REGRESSORS = [
    xc.CubeRegressor(random_state=0),
    xc.CNNRegressor(epochs=40, random_state=0),
    xc.LCNRegressor(epochs=60, random_state=0),
    xc.RidgeReadout(task="regression"),
]
TRANSFORMERS = [
    xc.ImagePacker(),
    xc.TablePacker(5, random_state=0),
    xc.Augment(field_noise=0.1, random_state=0),
    xc.ReservoirEncoder(random_state=0),
    xc.FaceCodec(decoder="linear", random_state=0),
]


def make_clone_fixture(estimators):
    @pytest.fixture(params=estimators, ids=lambda model: type(model).__name__)
    def clone_estimator(request):
        return clone(request.param)

    return clone_estimator


classifier = make_clone_fixture(CLASSIFIERS)
regressor = make_clone_fixture(REGRESSORS)
estimator = make_clone_fixture(CLASSIFIERS + REGRESSORS + TRANSFORMERS)


def compute_output(model, X):
    method = next(
        name for name in ("transform", "predict_proba", "predict") if hasattr(model, name)
    )
    return getattr(model, method)(X)


@pytest.mark.parametrize(
    ("value", "value_text"), [(np.nan, "NaN"), (np.inf, "infinity"), (-1e300, r"-1e\+300")]
)
def test_non_finite_value_raises_and_preserves_model(estimator, wine, value, value_text):
    X, y = wine
    expected = compute_output(estimator.fit(X, y), X)
    X_invalid = X.copy()
    X_invalid[17, 3] = value
    message = f"{value_text} at row 17, column 3"
    with pytest.raises(ValueError, match=message):
        estimator.fit(X_invalid, y)
    with pytest.raises(ValueError, match=message):
        compute_output(estimator, X_invalid)
    np.testing.assert_array_equal(compute_output(estimator, X), expected)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.ma.masked_equal([[1, 2], [-99, 4]], -99), "NaN at row 1, column 0"),
        ([[1, None], [2, 3]], "NaN at row 0, column 1"),
        (np.zeros((0, 4)), "0 sample"),
        (np.zeros((2, 0, 3)), "holds no values"),
        (np.zeros((2, 2, 2, 2, 2)), "at most"),
    ],
)
def test_invalid_features_raise(estimator, X, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(X, [0, 1])


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame({"age": [1, 2], "pay": [3, None]}), "NaN at row 1, column 'pay'"),
        (pd.DataFrame({"age": pd.array([1, None], "Int64")}), "NaN at row 1, column 'age'"),
        (pd.DataFrame({"age": [1, 2], "town": ["a", "b"]}), r"\['town'\] of X are not numbers"),
        (pd.DataFrame({"a": [1, 2], "day": pd.date_range("2020", periods=2)}), r"\['day'\]"),
    ],
)
def test_raw_frame_raises_without_table_encoder(estimator, X, message):
    if "table" in estimator.get_params():
        pytest.skip("This estimator encodes the frame.")
    with pytest.raises(ValueError, match=message):
        estimator.fit(X, [0, 1])


def test_shape_mismatch_error_gives_both_shapes(estimator, wine):
    X, y = wine
    estimator.fit(X, y)
    for X_invalid in X.T, np.c_[X, X[:, 0]], X[:, None]:
        with pytest.raises(ValueError, match=re.escape(str(X_invalid.shape)) + r".*\(n, 13\)"):
            compute_output(estimator, X_invalid)


def test_feature_names_are_checked(estimator, wine):
    frame = pd.DataFrame(wine[0]).add_prefix("c")
    estimator.fit(frame, wine[1])
    with pytest.raises(ValueError, match="same order"):
        compute_output(estimator, frame[frame.columns[::-1]])
    with pytest.warns(UserWarning, match="feature names"):
        compute_output(estimator, wine[0])


def test_output_invariant_to_memory_layout(estimator, wine):
    X, y = wine
    expected = compute_output(estimator.fit(X, y), X)
    read_only = X.copy()
    read_only.flags.writeable = False
    for variant in (
        read_only,
        np.asfortranarray(X),
        np.repeat(X, 2, axis=1)[:, ::2],
        X.astype(">f8"),
    ):
        np.testing.assert_array_equal(compute_output(estimator, variant), expected)


def test_refit_matches_new_model(estimator, wine):
    X, y = wine
    reference = clone(estimator).fit(X, y)
    estimator.fit(pd.DataFrame(X[:99, :5]).add_prefix("c"), y[:99] + 5).fit(X, y)
    np.testing.assert_array_equal(compute_output(estimator, X), compute_output(reference, X))


@pytest.mark.parametrize("seed", [0, None])
def test_global_random_state_unchanged(estimator, wine, seed):
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=seed)
    expected = np.random.get_state()  # noqa: NPY002
    compute_output(estimator.fit(*wine), wine[0])
    np.testing.assert_equal(np.random.get_state(), expected)  # noqa: NPY002


def test_fit_invariant_to_feature_scale(classifier, wine):
    X, y = wine
    X_rescaled = np.c_[
        X * np.logspace(-9, 9, 13) + 1e6 * (np.arange(13) == 6), np.full(len(X), 0.1)
    ]
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    assert cross_val_score(classifier, X_rescaled, y, cv=folds).mean() > 0.94


def test_constant_training_column_is_ignored(classifier, wine):
    X, y = wine
    classifier.fit(np.c_[X, np.full(len(X), 0.1)], y)
    outputs = [classifier.predict_proba(np.c_[X, np.full(len(X), value)]) for value in (0.1, 1e6)]
    np.testing.assert_array_equal(*outputs)


@pytest.mark.parametrize(
    "names", [["red", "white", "rosé"], [True, False, False], [-5, 1000, 7], [2.0, 4.0, 8.0]]
)
@pytest.mark.parametrize("container", [list, np.array, pd.Series, pd.Categorical])
def test_predict_preserves_label_dtype(classifier, wine, names, container):
    labels = np.array(names)[wine[1]]
    predicted = classifier.fit(wine[0], container(labels.tolist())).predict(wine[0])
    assert type(predicted.tolist()[0]) is type(names[0])
    assert (predicted == labels).mean() > 0.95


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0, 1, 1.5, 0], "continuous, with 1.5 at row 2"),
        ([0, 1, np.nan, 0], "NaN at row 2"),
        (["a", "b", np.nan, "a"], "nan at row 2"),
        (["a", None, "b", "a"], "None at row 1"),
        (pd.Series(["a", "b", "a", None]), "at row 3"),
        (["a", 1, "b", "a"], "all text or all numbers"),
        ([1, 1, 1, 1], "one class"),
        ([0, 1, 0], "X has 4 rows, but y has 3"),
    ],
)
def test_invalid_labels_raise(classifier, y, message):
    with pytest.raises(ValueError, match=message):
        classifier.fit(np.eye(4), y)


@pytest.mark.parametrize(
    ("weights", "message"),
    [([1, -1, 1, 1], "negative at row 1"), ([1, 1, np.nan, 1], "NaN at row 2")],
)
def test_invalid_sample_weight_raises(classifier, weights, message):
    with pytest.raises(ValueError, match=message):
        classifier.fit(np.eye(4), [0, 1, 0, 1], sample_weight=weights)


def test_sorted_labels_with_singleton_class(classifier, wine):
    X, y = wine
    y[-1] = 3
    assert classifier.fit(X, y).score(X, y) > 0.9
    assert classifier.predict_proba(X).shape == (len(X), 4)


def test_one_sample_per_class(classifier):
    X = np.random.default_rng(0).normal(size=(5, 12))
    assert classifier.fit(X, list("abcde")).predict(X).tolist() == list("abcde")


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0, 1, np.nan, 0], "y contains NaN at row 2"),
        ([0, None, 1, 0], "y contains NaN at row 1"),
        (
            pd.DataFrame({"a": [0, 1, 2, 3], "b": [0, np.inf, 2, 3]}),
            "infinity at row 1, column 'b'",
        ),
        (list("abab"), "'a' at row 0.*classifier"),
        (pd.Series([1, None, "a", 2]), "'a' at row 2"),
        (pd.Series([1.0, pd.NA] * 2, dtype=object), "<NA> at row 1"),
        (pd.Series(pd.date_range("2020", periods=4, tz="UTC")), "at row 0, which is not a number"),
        ([0, 1, 0], "X has 4 rows, but y has 3"),
        (np.zeros((4, 2, 2)), r"\(n,\) or \(n, targets\)"),
        (None, "y is None"),
    ],
)
def test_invalid_targets_raise(regressor, y, message):
    with pytest.raises(ValueError, match=message):
        regressor.fit(np.eye(4), y)


def test_fit_invariant_to_target_scale(regressor):
    t = np.random.default_rng(0).uniform(0, 50, 600)
    X = np.c_[1000 + 100 * np.sin(t), 1e-6 * np.cos(t), np.ones(600)]
    Y = np.c_[1000 + 100 * np.sin(t + 0.1), 1e9 + np.cos(t), 1e-9 * np.sin(t), np.full(600, 0.1)]
    predicted = regressor.fit(X[:400], Y[:400]).predict(X[400:])
    assert r2_score(Y[400:, :3], predicted[:, :3], multioutput="raw_values").min() > 0.99
    np.testing.assert_allclose(predicted[:, 3], 0.1, rtol=1e-12)


def test_predict_preserves_target_shape(regressor, wine):
    X, y = wine
    flat, column = (regressor.fit(X, targets).predict(X) for targets in (y, y[:, None]))
    np.testing.assert_allclose(column, flat[:, None], atol=1e-9, strict=True)


VALIDATED_PARAMETERS = {
    xc.ImagePacker: "dim",
    xc.TablePacker: "dim random_state",
    xc.Augment: "rotation scale shift shear elastic pixel_noise field_noise",
    xc.ReservoirEncoder: "dim n_steps history_depth spectral_radius leak_rate input_scaling "
    "bias_scaling n_slices random_state",
    xc.CNNClassifier: "dim epochs batch_size learning_rate rate_floor weight_decay patience "
    "validation_fraction standardize class_weight layers verbose optimizer momentum "
    "label_smoothing",
    xc.CNNRegressor: "epochs learning_rate optimizer refit_head",
    xc.LCNRegressor: "dim depth span tanh_last bias standardize epochs learning_rate",
    xc.FaceCodec: "k dim encoder decoder scaling random_state verbose",
    xc.WorldModel: "k encoder predictor decoder scaling random_state verbose",
    xc.CubeRegressor: "packer reservoir readout augment",
    xc.RidgeReadout: "alpha task standardize",
    xc.CubeClassifier: "packer reservoir readout augment class_weight random_state verbose",
}


@pytest.mark.parametrize(
    ("model_class", "name"),
    [(cls, name) for cls, names in VALIDATED_PARAMETERS.items() for name in names.split()],
)
def test_invalid_parameter_error_names_it(model_class, name):
    y = None if model_class is xc.WorldModel else [0, 1, 0, 1]
    for value in -1, np.nan, np.inf, "many":
        with pytest.raises(ValueError, match=name):
            model_class(**{name: value}).fit(np.eye(4), y)


@pytest.mark.parametrize(
    "model_class",
    [xc.ImagePacker, xc.Augment, xc.ReservoirEncoder, xc.CNNClassifier, xc.CubeClassifier],
)
def test_invalid_n_jobs_raises(model_class):
    for value in 0, 1.5:
        with pytest.raises(ValueError, match="n_jobs"):
            model_class(n_jobs=value).fit(np.eye(4), [0, 1, 0, 1])


def test_invalid_padding_raises():
    with pytest.raises(ValueError, match="padding"):
        xc.ImagePacker(padding=np.nan).fit(np.eye(4))


def test_numpy_integer_parameters(wine):
    two = np.uint8(2)
    model = xc.CubeClassifier(
        reservoir=xc.ReservoirEncoder(np.int8(8), n_steps=two, history_depth=two, n_slices=two),
        readout=xc.CNNClassifier([xc.Conv(np.int8(100))], epochs=two, batch_size=np.int32(16)),
        random_state=np.int64(1),
        n_jobs=two,
    ).fit(*wine)
    assert model.readout_.n_weights_ == 100 * 11 + 3 * (100 * 512 + 1)


@pytest.mark.parametrize(
    "model",
    [
        xc.ImagePacker(dim=40),
        xc.ReservoirEncoder(dim=40),
        xc.ReservoirEncoder(dim=20, history_depth=10**5),
        xc.CNNClassifier(dim=40),
        xc.CNNRegressor([xc.Conv(10**5)], dim=20),
        xc.LCNRegressor(dim=20, depth=1000),
        xc.FaceCodec(dim=40),
        xc.ImagePacker(40, "resize"),
        xc.CNNClassifier([xc.Conv(10**5)], dim=20),
        xc.CubeClassifier(reservoir=xc.ReservoirEncoder(dim=40)),
    ],
    ids=repr,
)
def test_memory_error_gives_size_and_limit(model):
    with pytest.raises(xc.TooLargeError, match=r"needs [\d.,]+ [GT]iB .* limit is"):
        model.fit(np.eye(4), [0, 1, 0, 1])


def test_ridge_memory_limit(monkeypatch):
    monkeypatch.setattr("xorcube.utils.memory.get_memory_limit", lambda: 10 << 20)
    with pytest.raises(xc.TooLargeError, match="Ridge"):
        xc.RidgeReadout().fit(np.eye(700), np.arange(700))
