"""`ESNClassifier`."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

import xorcube as xc


def make_ramps(count, seed=0):
    """Return noisy sequences of varying length, in which one of three channels has a trend."""
    rng = np.random.default_rng(seed)
    labels = np.sort(np.resize(["falling", "rising"], count))
    sequences = [rng.normal([500, 0, 0], [100, 1e-3, 0], (rng.integers(5, 40), 3)) for _ in labels]
    for sequence, label in zip(sequences, labels, strict=True):
        sequence[:, 1] += np.linspace(-3e-3, 3e-3, len(sequence)) * (1 if label == "rising" else -1)
    return sequences, labels


def make_model(**params):
    return xc.ESNClassifier(reservoir=xc.StreamReservoir(5), random_state=0, **params)


def test_default_accuracy_on_unscaled_variable_length_sequences():
    model = xc.ESNClassifier(random_state=0).fit(*make_ramps(60))
    X, y = make_ramps(100, seed=1)
    assert model.score(X, y) > 0.97
    np.testing.assert_array_equal(
        model.classes_[model.predict_proba(X).argmax(axis=1)], model.predict(X)
    )
    np.testing.assert_array_equal(model.decision_function(X[3:4]), model.decision_function(X)[3:4])


@pytest.mark.parametrize(
    "readout", [None, LogisticRegression(), xc.CNNClassifier(epochs=30)], ids=repr
)
def test_cross_validation_on_sequence_list(readout):
    assert cross_val_score(make_model(readout=readout), *make_ramps(120), cv=2).min() > 0.9


def test_table_rows_are_univariate_sequences():
    X = np.random.default_rng(0).normal(size=(80, 12))
    y = X[:, -1] > 0
    expected = make_model().fit(X, y).predict_proba(X)
    assert (expected.argmax(axis=1) == y).mean() > 0.9
    for sequences in X[:, :, None], list(X), X.tolist():
        probabilities = make_model().fit(sequences, y).predict_proba(sequences)
        np.testing.assert_array_equal(probabilities, expected)


def test_summaries_exclude_warmup():
    X, y = make_ramps(40)
    model = make_model(warmup=3).set_params(reservoir__spectral_radius=0).fit(X, y)
    corrupted = [np.vstack([np.full((3, 3), 9e3), sequence[3:]]) for sequence in X]
    np.testing.assert_array_equal(model.predict_proba(corrupted), model.predict_proba(X))
    with pytest.raises(ValueError, match="Sequence 1 has 3 steps"):
        model.predict([X[0], X[1][:3]])


def test_class_and_sample_weights_with_singleton_class():
    X = np.random.default_rng(0).normal(size=(61, 5))
    y = np.r_[np.arange(60) % 2 * 5, 9]
    assert xc.ESNClassifier().fit(X, y).classes_.tolist() == [0, 5, 9]
    assert (make_model(class_weight={5: 1e3}).fit(X, y).predict(-X) == 5).mean() > 0.8
    on_subset = make_model().fit(X[:40], y[:40])
    with_zero_weights = make_model().fit(X[:60], y[:60], sample_weight=np.arange(60) < 40)
    np.testing.assert_allclose(
        with_zero_weights.decision_function(X), on_subset.decision_function(X)
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: make_model().fit(X, y[1:]), "X has 10 rows, but y has 9"),
        (lambda X, y: make_model().fit(X, np.linspace(0, 1, 10)), "continuous"),
        (lambda X, y: make_model().fit(X, y).predict(X[0]), r"single sequence as \[X\]"),
        (lambda X, y: make_model().fit(X, y).predict(np.ones(5)), r"single sequence as \[X\]"),
        (lambda X, y: make_model(readout=xc.CNNRegressor()).fit(X, y), "must be a classifier"),
    ],
)
def test_invalid_input_raises(call, message):
    with pytest.raises(ValueError, match=message):
        call(*make_ramps(10))
