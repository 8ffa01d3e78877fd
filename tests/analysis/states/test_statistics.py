import math
import pickle

import equations
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.signal import lfilter
from spin_runs import make_independent_spins, make_latent_factor_spins

import xorcube as xc


def get_description(result):
    return " ".join(str(result).split())


@pytest.mark.parametrize("flip_probability", [0.01, 0.1, 0.3, 0.9])
def test_overlap_of_independent_bits(flip_probability):
    result = xc.state_space(make_independent_spins(20_000, 64, flip_probability))
    assert result.overlap[0] == 1
    np.testing.assert_allclose(
        result.overlap, (1 - 2 * flip_probability) ** np.arange(301), atol=0.02
    )
    if flip_probability < 0.5:
        assert result.relaxation_time == pytest.approx(
            -1 / math.log(1 - 2 * flip_probability), rel=0.05
        )
        assert result.period is None
        assert "slower mode" not in get_description(result)


def test_relaxation_time_above_max_lag():
    result = xc.state_space(make_independent_spins(100_000, 32, 0.0005))
    assert len(result.overlap) == 301
    assert result.relaxation_time == pytest.approx(1000, rel=0.15)


def test_hamming_distance_matches_numpy():
    spins = make_independent_spins(500, 21, 0.1)
    expected = [(spins[lag:] != spins[: 500 - lag]).sum(axis=1).mean() for lag in range(251)]
    np.testing.assert_allclose(xc.state_space(spins).hamming, expected, atol=1e-9)


def test_baseline_is_mean_pairwise_overlap():
    spins = np.where(np.random.default_rng(0).random((200, 15)) < 0.8, 1, -1)
    expected = (spins @ spins.T / 15)[~np.eye(200, dtype=bool)].mean()
    assert xc.state_space(spins).baseline == pytest.approx(expected)


@pytest.mark.parametrize("is_real", [False, True])
@pytest.mark.parametrize("shape", [(300, 2), (300, 30), (900, 260), (40, 260), (230, 500)])
def test_components_match_svd(shape, is_real):
    samples = make_latent_factor_spins(*shape, noise=0.3)[0] * 1.0
    if is_real:
        samples *= np.random.default_rng(0).uniform(0.5, 2, shape)
    result = xc.state_space(samples, n_shuffles=5)
    expected = equations.compute_explained_variance(samples)
    np.testing.assert_allclose(result.explained_variance, expected, atol=2e-6)
    centered = samples - samples.mean(axis=0)
    np.testing.assert_allclose(result.projection, centered @ result.components.T, atol=1e-3)
    projected_ratios = np.square(result.projection).sum(axis=0) / np.square(centered).sum()
    np.testing.assert_allclose(projected_ratios, expected[:3], atol=1e-5)


def test_repeated_eigenvalues():
    factors = np.array([[1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]]).T
    result = xc.state_space(np.tile(factors, (100, 100)), n_shuffles=5)
    np.testing.assert_allclose(result.explained_variance, [1 / 3] * 3 + [0] * 7, atol=1e-5)


@pytest.mark.parametrize("is_real", [False, True])
def test_shuffled_null_matches_permutations(is_real):
    rng = np.random.default_rng(0)
    samples = make_latent_factor_spins(400, 20)[0] * (
        rng.exponential(np.arange(1, 21), (400, 20)) if is_real else 1
    )
    expected_ratios = [
        equations.compute_explained_variance(rng.permuted(samples, axis=0)) for _ in range(300)
    ]
    null = xc.state_space(samples, n_shuffles=300).shuffled_null
    assert (
        abs(null.mean(axis=0) - np.mean(expected_ratios, axis=0))
        < 0.4 * np.std(expected_ratios, axis=0)
    ).all()
    np.testing.assert_allclose(null.std(axis=0), np.std(expected_ratios, axis=0), rtol=0.3)


@pytest.mark.parametrize("flip_probability", [0.5, 0.01])
def test_planted_factor_detected(flip_probability):
    spins, factor, pattern = make_latent_factor_spins(4000, 64, flip_probability=flip_probability)
    result = xc.state_space(spins, labels=factor)
    assert min(result.excess_sigma, result.coupling_sigma) > 10
    assert result.explained_variance[0] == pytest.approx(0.36 + 0.64 / 64, abs=0.03)
    assert abs(result.components[0] @ pattern) / 8 > 0.99
    assert result.p_value == 1 / 201
    assert "Structure: low-dimensional" in get_description(result)
    assert "they separate" in get_description(result)


def test_structure_neighbor_coupling_is_diffuse():
    domain_walls = np.where(np.random.default_rng(0).random((3000, 128)) < 0.2, -1, 1)
    assert (
        xc.state_space(domain_walls.cumprod(axis=1) * make_independent_spins(3000, 1)).structure
        == "diffuse"
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("shape", "flip_probability"),
    [((5000, 32), 0.02), ((5000, 128), 0.002), ((2000, 400), 0.001), ((300, 1000), 0.002)],
)
def test_slow_independent_bits_not_coupled(shape, flip_probability, seed):
    result = xc.state_space(make_independent_spins(*shape, flip_probability, seed))
    assert result.excess_sigma > 10
    assert abs(result.coupling_sigma) < 4
    if shape[0] * flip_probability >= 10:
        assert "Structure: absent" in get_description(result)
        assert "autocorrelation of the individual bits" in get_description(result)
    else:
        assert result.structure in ("absent", "undecided")


def test_structure_slow_mixing_not_absent():
    up_probability = np.repeat([0.1, 0.9], 1000)[:, None]
    spins = np.where(np.random.default_rng(0).random((2000, 16)) < up_probability, 1, -1)
    assert xc.state_space(spins).structure == "low-dimensional"
    assert "too few transitions or chains" in get_description(
        xc.state_space([spins[:1000], spins[1000:]])
    )


def test_alternating_bits():
    result = xc.state_space(make_independent_spins(5000, 16, 0.9))
    assert result.relaxation_time == pytest.approx(-1 / math.log(0.8), rel=0.1)
    assert "flip at each sample" in get_description(result)
    assert result.structure == "absent"


def test_description_of_xor_gate():
    inputs = make_independent_spins(2000, 2)
    text = get_description(xc.state_space(np.c_[inputs, inputs.prod(axis=1)]))
    assert "at 4 of the 8 states" in text
    assert "XOR" in text


def test_slow_independent_real_values_not_coupled():
    noise = np.random.default_rng(0).normal(size=(6000, 40)) * np.linspace(1, 2, 40)
    result = xc.state_space(lfilter([1], [1, -0.995], noise, axis=0)[2000:])
    assert result.excess_sigma > 4 > abs(result.coupling_sigma)


def test_white_noise_has_no_memory_or_structure():
    result = xc.state_space(make_independent_spins(3000, 40))
    assert max(abs(result.excess_sigma), abs(result.coupling_sigma)) < 4
    assert "Memory: little or none" in get_description(result)


def test_metastable_chains_coupling():
    uncoupled = xc.state_space([make_independent_spins(400, 48, 0.0002, seed) for seed in range(6)])
    assert uncoupled.relaxation_time == math.inf
    assert "too long to measure" in get_description(uncoupled)
    assert abs(uncoupled.coupling_sigma) < 4
    noise = np.where(np.random.default_rng(0).random((8, 400, 48)) < 0.1, -1, 1)
    assert xc.state_space(noise * (-1) ** np.arange(8)[:, None, None]).coupling_sigma > 4


def test_period_of_driven_reservoir():
    inputs = np.sin(np.arange(2000) * 2 * np.pi / 25)
    states = xc.StreamReservoir(5, random_state=0).fit_transform(inputs)
    result = xc.state_space(states, labels=np.arange(2000) % 25 // 5)
    assert (result.period, result.structure, result.p_value) == (25, "low-dimensional", 1 / 201)
    assert result.overlap[7] == pytest.approx(equations.compute_overlap([np.sign(states)], 7))


def test_description_reports_slow_mode():
    assert "slower mode" in get_description(
        xc.state_space(make_latent_factor_spins(4000, 64, 0.3, 0.01)[0])
    )


def test_separability_matches_reference():
    spins, factor, _ = make_latent_factor_spins(600, 20)
    labels = np.where(factor > 0, np.arange(600) % 2, 2)
    result = xc.state_space(spins, labels=labels)
    assert result.separability == pytest.approx(
        equations.compute_separability(result.projection, labels)
    )


@pytest.mark.parametrize("change_probability", [1, 0.01, 0.001])
def test_separability_null_calibration(change_probability):
    results = []
    for seed in range(40):
        rng = np.random.default_rng(100 + seed)
        labels = rng.integers(4, size=2001)[(rng.random(2000) < change_probability).cumsum()]
        spins = make_independent_spins(2000, 16, change_probability / 2, seed)
        results.append(xc.state_space(spins, labels=labels, n_shuffles=5))
    separability, baseline = np.mean(
        [(result.separability, result.separability_baseline) for result in results], axis=0
    )
    assert separability == pytest.approx(baseline, rel=0.25)
    assert sum("they separate" in get_description(result) for result in results) <= 2
    if change_probability == 1:
        assert baseline == pytest.approx(3 / 1996, rel=0.05)


def test_separability_of_sorted_labels():
    spins, factor, _ = make_latent_factor_spins(1000, 20)
    order = np.argsort(factor, kind="stable")
    assert xc.state_space(spins[order], labels=factor[order]).p_value <= 0.01


@pytest.mark.parametrize("n_directions", [1, 2, 3, 6])
def test_basis_projection(n_directions):
    rng = np.random.default_rng(0)
    samples = rng.normal(size=(800, 12)) * np.linspace(1, 30, 12) + 1e6
    labels = samples[:, 0] > 1e6
    basis = rng.normal(0, 1e-3, (n_directions, 12))
    basis[0, 0] = 1
    result = xc.state_space(samples, labels=labels, basis=basis)
    assert result.separability > 1 > 20 * xc.state_space(samples, labels=labels).separability
    expected = (samples - samples.mean(axis=0)) @ basis.T
    if n_directions > 3:
        expected = np.multiply(*np.linalg.svd(expected, full_matrices=False)[:2])[:, :3]
    np.testing.assert_allclose(abs(result.projection), abs(expected), atol=1e-4)
    assert xc.state_space(samples, None, labels, basis=basis.T).separability == result.separability


def test_frozen_bits():
    spins = make_latent_factor_spins(500, 14)[0]
    original = xc.state_space(spins)
    with_frozen = xc.state_space(np.hstack([np.ones((500, 14)), spins]))
    assert with_frozen.baseline == pytest.approx((1 + original.baseline) / 2)
    assert with_frozen.relaxation_time == pytest.approx(original.relaxation_time)
    assert (with_frozen.excess_sigma, with_frozen.coupling_sigma) == (
        original.excess_sigma,
        original.coupling_sigma,
    )
    assert "14 of the bits never flip" in get_description(with_frozen)


def test_description_without_sign_changes():
    assert "Subtract" in get_description(xc.state_space(np.random.default_rng(0).random((50, 20))))
    assert "is constant" in get_description(
        xc.state_space(np.tile(np.linspace(-1, 1, 20), (50, 1)))
    )


@given(
    samples=st.tuples(st.integers(5, 24), st.integers(1, 15)).flatmap(
        lambda shape: (
            arrays(bool, shape) | arrays(float, shape, elements=st.floats(-1e20, 1e20, width=64))
        )
    ),
    n_labels=st.integers(1, 4),
)
def test_statistics_always_finite(samples, n_labels):
    result = xc.state_space(samples, samples.shape[1], np.arange(len(samples)) % n_labels)
    for name in "overlap", "explained_variance", "shuffled_null", "rotated_null", "projection":
        assert np.isfinite(getattr(result, name)).all(), name
    assert np.isfinite([result.baseline, result.excess_sigma, result.coupling_sigma]).all()
    assert min(result.relaxation_time, result.separability, result.separability_baseline) >= 0
    assert result.explained_variance.sum() <= 1 + 1e-5
    assert 0 < result.p_value <= 1
    assert "nan" not in str(result)


def test_state_space_4096_bits():
    result = xc.state_space(make_latent_factor_spins(300, 4096)[0], n_shuffles=5)
    assert result.explained_variance[0] == pytest.approx(0.36, abs=0.02)
    assert result.structure == "low-dimensional"


@pytest.mark.parametrize("scale", [1, np.linspace(1, 2, 70)])
def test_state_space_deterministic_across_n_jobs(scale):
    spins, factor, _ = make_latent_factor_spins(30_000, 70)
    samples = spins * scale
    global_rng_state = pickle.dumps(np.random.get_state())  # noqa: NPY002
    serial, parallel = (
        xc.state_space(samples, labels=factor, n_jobs=n, n_shuffles=5) for n in (1, 3)
    )
    assert pickle.dumps(serial) == pickle.dumps(parallel)
    assert xc.state_space(samples, n_shuffles=5).coupling_sigma == serial.coupling_sigma
    assert xc.state_space(samples, n_shuffles=5, random_state=1).excess_sigma != serial.excess_sigma
    np.testing.assert_array_equal(samples, spins * scale)
    assert pickle.dumps(np.random.get_state()) == global_rng_state  # noqa: NPY002
