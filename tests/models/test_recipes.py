"""The named configurations of `recipe`."""

import pytest

import xorcube as xc


@pytest.mark.parametrize(
    ("name", "expected_count"),
    [("published-study", 82_122), ("published-two-layer", 84_426), ("published-deep", 334_074)],
)
def test_published_classifier_parameter_count(name, expected_count):
    X, y, _ = xc.datasets.load_digits()
    model = xc.recipe(name, readout__epochs=1, readout__learning_rate=1e-5)
    assert model.fit(X[:30], y[:30]).readout_.n_weights_ == expected_count


def test_published_regressor_parameter_count():
    X, y, _ = xc.datasets.make_sine(n_train=20, n_test=1)
    assert xc.recipe("published-sine", epochs=1, learning_rate=1e-5).fit(X, y).n_weights_ == 19_425


@pytest.mark.parametrize("name", ["quick", "best", "robust"])
@pytest.mark.slow
def test_image_recipe_digits_accuracy(name):
    X, y, _ = xc.datasets.load_digits()
    model = xc.recipe(name, readout__epochs=25, random_state=0).fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) > 0.85


def test_recipe_returns_independent_models():
    overridden = xc.recipe("quick", readout__epochs=1)
    assert xc.recipe("quick").readout.epochs != overridden.readout.epochs


def test_recipe_unknown_name_raises():
    with pytest.raises(ValueError, match="'quick', 'best'"):
        xc.recipe("fast")


def test_augmented_samples_encoded_in_batches(monkeypatch):
    batch_sizes = []
    transform = xc.ReservoirEncoder._transform_validated

    def record_transform(self, X):
        batch_sizes.append(len(X))
        return transform(self, X)

    monkeypatch.setattr("xorcube.networks.dataset.BATCH_VALUE_COUNT", 64 * 1024)
    monkeypatch.setattr(xc.ReservoirEncoder, "_transform_validated", record_transform)
    X, y, _ = xc.datasets.load_digits()
    model = xc.recipe("published-study", readout__epochs=3, augment=xc.Augment(elastic=1))
    model.fit(X[:640], y[:640])
    assert batch_sizes[-27:] == [64] * 27
