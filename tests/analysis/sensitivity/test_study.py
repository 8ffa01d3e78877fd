import json

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import xorcube as xc
from xorcube.analysis.sensitivity.arms import GainControl, make_published_arms


@pytest.fixture
def spy():
    """A classifier, and the lists in which it records the arguments of `fit` and `predict`."""
    fits = []
    predictions = []

    class Spy(ClassifierMixin, BaseEstimator):
        def fit(self, X, y):
            fits.append((X, y))
            self.classes_ = np.unique(y)
            return self

        def predict(self, X):
            predictions.append(X)
            return self.classes_[np.zeros(len(X), int)]

    return Spy(), fits, predictions


def test_device_passed_to_arms_without_one(wine, monkeypatch):
    fitted_devices = []
    fit = xc.CNNClassifier.fit

    def record_device(self, X, y):
        fitted_devices.append(self.device)
        return fit(self.set_params(device="cpu"), X, y)

    monkeypatch.setattr(xc.CNNClassifier, "fit", record_device)
    monkeypatch.setattr("xorcube.analysis.sensitivity.study.get_backend", lambda device: None)
    arms = {"unset": xc.CNNClassifier(epochs=3), "set": xc.CNNClassifier(epochs=3, device="cpu")}
    xc.sensitivity_study(*wine, arms=arms, noise=[0], device="torch:cpu")
    assert fitted_devices == ["torch:cpu", "cpu"] * 2
    assert arms["unset"].device is None


@pytest.mark.slow
def test_published_arms_on_digits():
    X, y, _ = xc.datasets.load_digits()
    arms = make_published_arms((1348, 28, 28))
    del arms["gain_control"]
    means = xc.sensitivity_study(X, y, arms=arms, noise=[0, 0.5]).summary()["mean"]
    assert means["bypass", "clean", 0] > 0.96
    assert means["reservoir", "clean", 0.5] > 0.93
    assert means["reservoir", "corrupted", 0.5] > means["bypass", "corrupted", 0.5]


@pytest.mark.parametrize(("n_rows", "epochs"), [(60_000, [20, 100, 100]), (1348, [100, 400, 400])])
def test_published_arms_default_epochs(n_rows, epochs):
    assert [arm.readout.epochs for arm in make_published_arms((n_rows, 28, 28)).values()] == epochs


@pytest.mark.slow
def test_published_arms_on_narrow_table():
    X = np.random.default_rng(0).normal(size=(200, 2))
    result = xc.sensitivity_study(X, X[:, 0] > X[:, 1], noise=[0])
    assert min(row["accuracy"] for row in result.rows if row["training"] == "clean") > 0.9


def test_robust_arm_leaves_other_rows_unchanged(digits):
    parameters = {"arms": {"linear": LogisticRegression(max_iter=999)}, "noise": [0, 1]}
    without_robust = xc.sensitivity_study(*digits, **parameters)
    with_robust = xc.sensitivity_study(*digits, recipe="robust", epochs=60, **parameters)
    assert [row for row in with_robust.rows if row["arm"] == "linear"] == without_robust.rows
    means = with_robust.summary()["mean"]
    assert means["robust", "clean", 0] > 0.9
    assert means["robust", "clean", 1] > means["linear", "clean", 1]


def test_robust_arm_on_tables_and_rgb_images(wine):
    y = np.arange(80) % 2
    rgb_images = np.random.default_rng(0).random((80, 5, 9, 3))
    rgb_images[..., 1] += y[:, None, None]
    for data in wine, (rgb_images, y):
        result = xc.sensitivity_study(*data, recipe="robust", epochs=30, noise=[0])
        assert result.summary()["mean"]["robust", "clean", 0] > 0.9


def test_gain_control_matches_reservoir_rms():
    fields = xc.ImagePacker(layout="rows_center").fit_transform(xc.datasets.load_digits().X)
    reservoir = xc.recipe("published-study").reservoir.set_params(random_state=0)
    rms_values = [
        np.sqrt(np.mean(transformer.fit_transform(fields) ** 2))
        for transformer in (reservoir, GainControl(reservoir))
    ]
    assert rms_values[1] == pytest.approx(rms_values[0], rel=0.01)
    assert rms_values[0] == pytest.approx(0.0025, rel=0.3)


def test_arms_get_same_split_corruption_and_noise(digits, spy):
    arm, fits, predictions = spy
    xc.sensitivity_study(*digits, arms={"a": arm, "b": arm}, noise=[0, 0.5])
    (clean, y), (clean_second_arm, _), (corrupted, corrupted_y), (corrupted_second_arm, _) = fits
    assert np.abs(np.bincount(y) - 0.75 * np.bincount(digits[1])).max() <= 1
    np.testing.assert_array_equal(y, corrupted_y)
    np.testing.assert_array_equal([clean, corrupted], [clean_second_arm, corrupted_second_arm])
    assert np.abs(corrupted - clean).mean() > 0.1
    assert np.abs(corrupted).max() <= 1
    _, noiseless, noisy = predictions[:3]
    assert not set(map(bytes, noiseless)) & set(map(bytes, clean))
    assert (noisy - noiseless).std() == pytest.approx(0.5, rel=0.03)
    for other_noisy in predictions[5::3]:
        np.testing.assert_array_equal(other_noisy, noisy)


def test_table_standardization_and_default_corruption(wine, spy):
    arm, fits, _ = spy
    xc.sensitivity_study(*wine, arms={"spy": arm})
    (clean, _), (corrupted, _) = fits
    np.testing.assert_allclose(clean.std(axis=0), 1, atol=0.25)
    assert (corrupted - clean).std() == pytest.approx(0.5, rel=0.1)


def test_label_noise_changes_only_training_labels(wine, spy):
    arm, fits, _ = spy
    X = wine[0]
    y = np.array(["a", "b", "c"])[wine[1]]
    result = xc.sensitivity_study(
        X[:100], y[:100], test=(X, y), arms={"spy": arm}, corrupt=xc.LabelNoise(0.3)
    )
    (clean, labels), (corrupted, noisy_labels) = fits
    np.testing.assert_array_equal(clean, corrupted)
    assert (labels != noisy_labels).sum() == 30
    assert {row["accuracy"] for row in result.rows} == {59 / 178}


def test_rows_independent_of_other_arms_and_levels(wine):
    tree = {"tree": DecisionTreeClassifier(max_features=2)}
    subset = xc.sensitivity_study(*wine, arms=tree, noise=[0.5], seeds=[1])
    superset = xc.sensitivity_study(*wine, arms={"ridge": xc.RidgeReadout(), **tree}, seeds=3)
    assert all(row in superset.rows for row in subset.rows)
    assert len(superset.rows) == 2 * 2 * 6 * 3
    assert superset.summary()["std"].max() > 0


def test_study_result_table_and_json():
    accuracies = {
        ("clean", 0): 0.9,
        ("clean", 1): 0.8,
        ("corrupted", 0): 0.6,
        ("corrupted", 1): 0.5,
    }
    rows = [
        {
            "arm": "a",
            "training": training,
            "noise": 0.5,
            "seed": seed,
            "accuracy": value,
            "train_accuracy": 1.0,
        }
        for (training, seed), value in accuracies.items()
    ]
    result = xc.StudyResult(rows, {})
    assert [line.split() for line in str(result).splitlines()[-3:]] == [
        ["a", "clean", "100.0", "85.0", "±7.1"],
        ["corrupted", "100.0", "55.0", "±7.1"],
        ["drop", "30.0", "±0.0"],
    ]
    assert json.loads(result.to_json())["rows"] == rows


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"noise": [-1]}, "noise"),
        ({"noise": []}, "noise must not be empty"),
        ({"seeds": 0}, "seeds"),
        ({"device": "gpu"}, "device must be"),
        (
            {"arms": {"linear": LinearRegression()}},
            r"arms\['linear'\] must be a scikit-learn classifier",
        ),
        (
            {"arms": {"a": LogisticRegression()}, "epochs": 3},
            "epochs=3 applies only to the built-in arms",
        ),
        ({"recipe": "best"}, "recipe must be one of"),
        (
            {"recipe": "robust", "arms": {"robust": LogisticRegression()}},
            "must not contain the name 'robust'",
        ),
        ({"corrupt": 0.2}, "corrupt must be an Augment, a LabelNoise"),
        ({"corrupt": xc.Augment(rotation=5)}, "can only be applied to images"),
        ({"test": (np.zeros((2, 5)), [0, 1])}, r"In the test set.*\(2, 5\).*\(n, 13\)"),
        ({"test": (np.zeros((2, 13)), ["0", "1"])}, "No test label"),
    ],
)
def test_invalid_parameters_raise_before_training(wine, spy, parameters, message):
    arm, fits, _ = spy
    with pytest.raises(ValueError, match=message):
        xc.sensitivity_study(*wine, **{"arms": {"spy": arm}, **parameters})
    assert not fits
