import numpy as np
import pytest

import xorcube as xc


def measure_memory(dim=5, **parameters):
    return xc.memory_capacity(xc.StreamReservoir(dim, **parameters), random_state=0)


def test_capacity_of_nearly_linear_reservoir():
    curve = measure_memory(
        history_depth=8, spectral_radius=0.98, input_scaling=0.01, bias_scaling=0
    )
    assert 29 < curve.capacity < 32
    assert curve.lags.tolist() == list(range(1, 65))
    assert "of at most 32" in repr(curve)


def test_capacity_without_recurrence():
    assert measure_memory(spectral_radius=0).capacity < 0.1
    curve = measure_memory(3, spectral_radius=0, history_depth=4, n_slices=4)
    np.testing.assert_allclose(curve.recall[:5], [1, 1, 1, 0, 0], atol=0.01)


def test_memory_capacity_invalid_input_raises():
    with pytest.raises(ValueError, match="must be a StreamReservoir"):
        xc.memory_capacity(xc.ReservoirEncoder())
    with pytest.raises(ValueError, match="max_lag"):
        xc.memory_capacity(xc.StreamReservoir(4), 0)
    with pytest.raises(MemoryError, match="limit"):
        xc.memory_capacity(xc.StreamReservoir(4), 10**10)
