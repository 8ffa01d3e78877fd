"""An executor is built once, and lives no longer than the data that it caches."""

import gc
import weakref

import pytest
from fitted_models import CASES, LABELS, TABLE, compute_outputs

import xorcube as xc
from xorcube.backends.interface import ExecutorCache
from xorcube.backends.numba.backend import NUMBA_BACKEND
from xorcube.core.episodes import EpisodeParameters
from xorcube.core.network import Network, OptimizerState
from xorcube.core.streams import StreamParameters

CACHE_KEY_CLASSES = (EpisodeParameters, StreamParameters, Network, OptimizerState)


class Placeholder:
    """An object that supports weak references."""


def count_cache_keys():
    gc.collect()
    return sum(type(value) in CACHE_KEY_CLASSES for value in gc.get_objects())


def test_executor_is_cached_for_each_data_object():
    cache = ExecutorCache(lambda data: Placeholder())
    data = Placeholder()
    other_data = Placeholder()
    assert cache.get_executor(data) is cache.get_executor(data)
    assert cache.get_executor(data) is not cache.get_executor(other_data)


def test_executor_is_released_with_data():
    cache = ExecutorCache(lambda data: Placeholder())
    data = Placeholder()
    executor_reference = weakref.ref(cache.get_executor(data))
    assert executor_reference() is not None
    del data
    assert executor_reference() is None


def test_refit_releases_previous_executor():
    model = xc.CNNClassifier(epochs=1).fit(TABLE, LABELS)
    model.predict(TABLE)
    parameters_reference = weakref.ref(
        NUMBA_BACKEND.get_network_executor(model.network_).parameters
    )
    model.fit(TABLE, LABELS)
    gc.collect()
    assert parameters_reference() is None


@pytest.mark.parametrize(
    "name",
    [
        "ReservoirEncoder",
        "CubeClassifier",
        "CNNClassifier",
        "LCNRegressor",
        "ESNForecaster",
        "Stream",
        "RegressorStream-cnn",
        "WorldModel-lcn",
    ],
)
def test_used_model_is_garbage_collected(name):
    initial_count = count_cache_keys()
    model = CASES[name][0]()
    compute_outputs(name, model)
    assert count_cache_keys() > initial_count
    model_reference = weakref.ref(model)
    del model
    assert count_cache_keys() == initial_count
    assert model_reference() is None
