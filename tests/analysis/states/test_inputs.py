from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from spin_runs import make_independent_spins

import xorcube as xc

SPINS = make_independent_spins(200, 14, 0.1)
IS_UP = SPINS > 0
LABELS = np.array(["b", "a", "c"])[np.arange(200) // 7 % 3]
BIT_STRINGS = ["".join(map(str, row)) for row in IS_UP.astype(int)]
CHAINS = np.stack([make_independent_spins(60, 14, 0.1, seed) for seed in range(4)])


def assert_same_result(first, second):
    np.testing.assert_array_equal(first.overlap, second.overlap)
    np.testing.assert_array_equal(first.projection, second.projection)
    assert str(first) == str(second)


@pytest.mark.parametrize(
    "output",
    [
        SPINS.astype(np.float32),
        SPINS.astype(np.int8),
        np.asfortranarray(SPINS),
        SPINS.astype(object),
        IS_UP,
        IS_UP.astype(float),
        IS_UP + 1,
        IS_UP.astype(np.uint8) * 255,
        SPINS.tolist(),
        IS_UP.tolist(),
        list(SPINS),
        BIT_STRINGS,
        pd.DataFrame(SPINS).to_dict("records"),
        np.array(BIT_STRINGS),
        pd.Series(BIT_STRINGS),
        pd.DataFrame(SPINS),
        pd.DataFrame(IS_UP).astype("boolean"),
        pd.DataFrame(SPINS).astype("Int8").add_prefix("m"),
        [SPINS],
        SPINS[:, None],
    ],
)
def test_state_space_input_formats(output):
    assert_same_result(xc.state_space(output, labels=LABELS), xc.state_space(SPINS, 14, LABELS))


@pytest.mark.parametrize(
    "labels",
    [
        LABELS.tolist(),
        LABELS[:, None],
        pd.Series(LABELS, range(500, 700)),
        pd.DataFrame({"name": LABELS}),
        pd.Categorical(LABELS, ["c", "unused", "b", "a"]),
        np.unique(LABELS, return_inverse=True)[1] * 10 - 5,
        np.unique(LABELS, return_inverse=True)[1] / 4,
    ],
)
def test_state_space_label_formats(labels):
    assert_same_result(xc.state_space(SPINS, labels=labels), xc.state_space(SPINS, labels=LABELS))


def test_labels_from_column_name():
    frame = pd.DataFrame(SPINS).assign(name=LABELS)
    assert_same_result(xc.state_space(frame, 14, "name"), xc.state_space(SPINS, labels=LABELS))


def test_chain_major_and_time_major_inputs():
    labels = np.random.default_rng(0).integers(3, size=(4, 60))
    expected = xc.state_space(list(CHAINS), labels=list(labels))
    assert "240 samples of 14 bits in 4 chains" in str(expected)
    for output, layout_labels in (CHAINS, labels), (CHAINS.swapaxes(0, 1), labels.T):
        assert_same_result(xc.state_space(output, labels=layout_labels), expected)
        assert_same_result(xc.state_space(output, labels=layout_labels.ravel()), expected)


def test_labels_per_chain_per_step_and_ragged():
    def get_codes(output, labels):
        return xc.state_space(output, labels=labels).labels.codes.tolist()

    assert get_codes(CHAINS, list("abba")) == [0] * 60 + [1] * 120 + [0] * 60
    assert get_codes(CHAINS.swapaxes(0, 1), [0, 1] * 30) == [0, 1] * 120
    assert get_codes([SPINS[:4], SPINS[4:7]], [list("abab"), list("cca")]) == [0, 1, 0, 1, 2, 2, 0]


@given(n_pbits=st.integers(1, 12), n_samples=st.integers(5, 300))
def test_visit_counts(n_pbits, n_samples):
    spins = make_independent_spins(n_samples, n_pbits, 0.1)
    expected = Counter(int("".join(map(str, row)), 2) for row in (spins > 0).astype(int))
    visits = xc.state_space(spins, n_shuffles=5).visits
    assert visits.tolist() == [expected[vertex] for vertex in range(2**n_pbits)]


def make_spins_with_value(value):
    spins = SPINS.astype(float)
    spins[17, 3] = value
    return spins


@pytest.mark.parametrize("function", [xc.state_space, xc.hypercube_plot])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((SPINS, 13), "n_pbits is 13, but output has 200 samples of 14 bits"),
        ((SPINS.T, 14), "Transpose"),
        ((SPINS, 14.0), "n_pbits must be an integer"),
        ((SPINS.T,), "transpose it. If not, pass n_pbits=200"),
        ((make_spins_with_value(np.nan),), "NaN at row 17, column 3"),
        ((make_spins_with_value(np.inf)[:, :4],), "infinity at row 17"),
        (([SPINS, make_spins_with_value(np.nan)],), r"output\[1\] contains NaN"),
        (([SPINS, SPINS[:, :5]],), "same channels"),
        ((SPINS[:4],), "too few samples"),
        ((SPINS[:1, :3],), "too few samples"),
        ((SPINS[:0],), "too few samples"),
        (([],), "too few samples"),
        ((None,), "must be an array"),
        (([[1, -1], [1, -1], [1]],), "Sample 2 of output has 1 value, but sample 0 has 2"),
        ((np.ones((5, 4, 3, 2)),), r"shape \(5, 4, 3, 2\)"),
        (
            (np.stack([make_independent_spins(9, 14, 0.02, seed) for seed in range(50)]),),
            "could be time",
        ),
        ((pd.DataFrame(SPINS).assign(name=LABELS),), r"\['name'\] of output are not numbers"),
        ((pd.DataFrame(SPINS).assign(energy=SPINS.sum(axis=1)),), r"\['energy'\] of output seem"),
        ((np.c_[SPINS, SPINS.mean(axis=1)],), r"\[14\] of output seem"),
        ((np.c_[np.arange(200), SPINS * np.linspace(1, 2, 14)],), r"\[0\] of output seem"),
        (
            (pd.DataFrame(IS_UP.astype(int)).assign(chain=[0, 1] * 100),),
            r"\['chain'\] of output seem",
        ),
        ((pd.Series(BIT_STRINGS).astype(int),), "dtype=str"),
        ((np.arange(200) % 8, 3), "give each bit a column"),
        ((SPINS, None, LABELS[1:]), "labels has length 199, but output has 200 samples"),
        ((SPINS[:, :3], None, LABELS[1:]), "labels has length 199"),
        ((SPINS, None, SPINS), r"labels has shape \(200, 14\)"),
        ((SPINS, None, [*LABELS[:-1], np.nan]), "missing value .* at index 199"),
        ((SPINS, None, np.linspace(0, 1, 200)), "continuous"),
        ((SPINS, None, np.arange(200)), "200 distinct values for 200 samples"),
        ((SPINS, None, "name"), "no such column"),
    ],
)
def test_invalid_input_raises(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"basis": np.ones((2, 13))}, r"must have shape \(n_directions, 14\)"),
        ({"basis": np.full(14, np.nan)}, "basis contains NaN"),
        ({"max_lag": 200}, "max_lag must be an integer from 1 to 199"),
        ({"n_shuffles": 1}, "n_shuffles"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_invalid_parameter_raises(parameters, message):
    with pytest.raises(ValueError, match=message):
        xc.state_space(SPINS, **parameters)


def test_state_space_memory_limit(monkeypatch):
    monkeypatch.setattr("xorcube.utils.memory.get_memory_limit", lambda: 1000)
    with pytest.raises(MemoryError, match="200 samples of 14 bits needs"):
        xc.state_space(SPINS)
