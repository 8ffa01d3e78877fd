"""Solve a trained CNN's head in closed form."""

from collections.abc import Callable

import numpy as np

from xorcube.backends.interface import Backend, DeviceArray
from xorcube.core.architecture import CNNArchitecture
from xorcube.core.moments import WeightedSamples
from xorcube.core.network import Network
from xorcube.linear.alpha_search import select_alpha
from xorcube.linear.solver import RidgePath
from xorcube.linear.statistics import RunningSums, check_solvable
from xorcube.networks.dataset import TrainingDataset
from xorcube.utils.batching import iter_row_slices
from xorcube.utils.out_of_core import BATCH_VALUE_COUNT
from xorcube.utils.threads import run_interruptible
from xorcube.utils.typing import Ints


def check_head_size(architecture: CNNArchitecture, sample_count: int) -> None:
    hint = "Pool more often, or set refit_head=False."
    check_solvable(sample_count, architecture.n_features, hint)


def solve_ridge_head(
    network: Network,
    dataset: TrainingDataset,
    indices: Ints,
    convert_to_fields: Callable[[DeviceArray], DeviceArray],
    backend: Backend,
    n_jobs: int | None,
) -> Network:
    """Return `network` with the ridge head that has the least leave-one-out error."""
    executor = backend.get_network_executor(network)
    *layers, (head, _) = network.weights
    feature_count = head[0].size
    # The sums copy all samples on each addition until there are as many samples as features.
    batch_value_count = max(BATCH_VALUE_COUNT, feature_count**2)
    sums = RunningSums()
    for rows in iter_row_slices(len(indices), feature_count, batch_value_count):
        batch = indices[rows]
        fields = backend.to_device(convert_to_fields(dataset.draw_samples(batch, backend.arrays)))
        features = backend.to_numpy(executor.compute_features(fields, n_jobs))
        targets = dataset.targets[batch].astype(np.float64)
        sums = sums.add_samples(WeightedSamples(features, targets, dataset.sample_weight[batch]))
    # Standardizing would give low-variance features large weights, which float32 cannot sum.
    path = run_interruptible(lambda: RidgePath(sums, standardize=False))
    coef, intercept = path.solve(select_alpha(path, has_classes=False))
    ridge_head = coef.reshape(head.shape).astype(np.float32), intercept.astype(np.float32)
    return Network(network.architecture, [*layers, ridge_head])
