"""`CubeClassifier`: default components, composition and augmentation."""

import numpy as np
import pytest
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import xorcube as xc


def make_small_cnn(**params):
    return xc.CNNClassifier([xc.Conv(8), xc.Pool()], epochs=3, **params)


@pytest.mark.parametrize(
    "load_dataset", [datasets.load_wine, datasets.load_breast_cancer, datasets.load_digits]
)
@pytest.mark.slow
def test_default_accuracy_matches_logistic_regression(load_dataset):
    X, y = load_dataset(return_X_y=True)
    baseline = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    accuracy = cross_val_score(xc.CubeClassifier(random_state=0), X, y).mean()
    assert accuracy >= cross_val_score(baseline, X, y).mean() - 0.01


@pytest.mark.parametrize(
    ("row_count", "expected_class"), [(500, xc.RidgeReadout), (9000, xc.CNNClassifier)]
)
def test_default_readout_by_row_count(row_count, expected_class):
    X, y = datasets.make_circles(row_count + 500, noise=0.05, random_state=0)
    model = xc.CubeClassifier(random_state=0).fit(X[500:], y[500:])
    assert type(model.readout_) is expected_class
    assert model.score(X[:500], y[:500]) > 0.95


def test_default_components_for_images(digits):
    X, y = digits
    model = xc.CubeClassifier(random_state=0).fit(X[::2], y[::2])
    assert model.packer_.layout == "patches"
    assert model.reservoir_ == "passthrough"
    assert model.score(X[1::2], y[1::2]) > 0.9


@pytest.mark.slow
def test_fit_robust_to_outlier_pixel_and_channel_scale(digits):
    X, y = digits
    with_outlier = X.copy()
    with_outlier[0, 0, 0] = -9999
    with_depth = np.stack([X / 16, np.random.default_rng(0).uniform(0, 255, X.shape)], axis=-1)
    for images in with_outlier, with_depth:
        model = xc.CubeClassifier(random_state=0).fit(images[::2], y[::2])
        assert model.score(images[1::2], y[1::2]) > 0.7


def test_default_table_packer_matches_reservoir_dim(wine):
    X, y = wine
    model = xc.CubeClassifier(reservoir=xc.ReservoirEncoder(7)).fit(X, y)
    assert model.packer_.transform(X).shape == (178, 128)
    assert np.bincount(model.packer_.columns_).min() == 9


def test_default_image_packer_matches_readout_dim():
    images = np.random.default_rng(0).random((8, 20, 20))
    model = xc.CubeClassifier(readout=make_small_cnn(dim=9)).fit(images, [0, 1] * 4)
    assert model.packer_.dim_ == 9
    assert model.packer_.layout == "rows"


@pytest.mark.parametrize(
    ("reservoir", "readout", "expected_shape"),
    [
        ("passthrough", make_small_cnn(), (3, 32)),
        ("passthrough", xc.RidgeReadout(), (96,)),
        (xc.ReservoirEncoder(), make_small_cnn(), (128,)),
        (xc.ReservoirEncoder(9), make_small_cnn(), (512,)),
    ],
)
def test_readout_sample_shape_for_color_images(reservoir, readout, expected_shape):
    images = np.random.default_rng(0).random((12, 4, 7, 3))
    model = xc.CubeClassifier(reservoir=reservoir, readout=readout).fit(images, [0, 1] * 6)
    assert model.readout_.sample_shape_ == expected_shape
    assert model.predict_proba(images).shape == (12, 2)


def test_component_clones_inherit_unset_parameters(wine):
    X, y = wine
    reservoir = xc.ReservoirEncoder(5, random_state=7)
    readout = make_small_cnn()

    def fit_model(seed):
        model = xc.CubeClassifier(reservoir=reservoir, readout=readout, random_state=seed, n_jobs=1)
        return model.fit(X, y)

    model = fit_model(0)
    np.testing.assert_array_equal(model.predict_proba(X), fit_model(0).predict_proba(X))
    assert model.readout_.random_state != fit_model(1).readout_.random_state
    assert model.reservoir_.random_state == 7
    assert model.readout_.n_jobs == 1
    assert readout.random_state is None
    assert not hasattr(readout, "classes_")


def test_sklearn_components(wine):
    X, y = wine
    packer = make_pipeline(StandardScaler(), PCA(8))
    model = xc.CubeClassifier(packer=packer, readout=RidgeClassifier(), random_state=0).fit(X, y)
    assert model.score(X, y) > 0.9
    assert model.decision_function(X).shape == (178, 3)
    assert not hasattr(model, "predict_proba")


def test_incompatible_readout_raises(wine):
    with pytest.raises(ValueError, match="KNeighborsClassifier takes no sample weights"):
        xc.CubeClassifier(readout=KNeighborsClassifier(), class_weight="balanced").fit(*wine)
    with pytest.raises(ValueError, match=r"must be a classifier.*LinearRegression"):
        xc.CubeClassifier(readout=LinearRegression()).fit(*wine)


def test_fit_retains_no_training_samples(wine):
    assert not hasattr(xc.CubeClassifier().fit(*wine).readout_, "sums_")


def test_field_noise_redrawn_per_epoch_and_seeded(monkeypatch):
    draws = []
    add_field_noise = xc.Augment._add_field_noise

    def record_noise(*args):
        draws.append(add_field_noise(*args))
        return draws[-1]

    monkeypatch.setattr(xc.Augment, "_add_field_noise", record_noise)
    X = np.zeros((20, 4), np.float32)
    for _ in range(2):
        xc.CubeClassifier(
            packer="passthrough",
            readout=make_small_cnn(standardize=False),
            augment=xc.Augment(field_noise=1, random_state=5),
            random_state=0,
        ).fit(X, [0, 1] * 10)
    assert len(draws) == 6
    np.testing.assert_array_equal(draws[:3], draws[3:])
    assert len(np.unique(draws[:3])) == np.size(draws[:3])
    assert not X.any()


@pytest.mark.parametrize("readout", [xc.CNNClassifier(epochs=40), xc.RidgeReadout()], ids=repr)
@pytest.mark.slow
def test_augmentation_improves_shift_invariance(digits, readout):
    images, y = digits
    X = np.pad(images, [(0, 0), (1, 1), (1, 1)])
    shifted = np.roll(X, 1, axis=2)
    model = xc.CubeClassifier(readout=readout, random_state=0)
    baseline_score = model.fit(X, y).score(shifted, y)
    model.set_params(augment=xc.Augment(shift=1)).fit(X, y)
    assert model.score(shifted, y) > baseline_score + 0.2


def test_augmented_copies_do_not_bias_ridge_alpha(digits):
    X, y = digits
    model = xc.CubeClassifier(
        reservoir=xc.ReservoirEncoder(9), readout=xc.RidgeReadout(), random_state=0
    )
    baseline_score = model.fit(X[:150], y[:150]).score(X[150:], y[150:])
    model.set_params(augment=xc.Augment(rotation=5)).fit(X[:150], y[:150])
    assert model.score(X[150:], y[150:]) > baseline_score - 0.03
