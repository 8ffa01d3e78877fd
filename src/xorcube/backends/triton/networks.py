"""The operations of a CNN or an LCN on the Triton kernels."""

from functools import partial

from xorcube.backends.torch.executors import (
    NetworkOperations,
    make_network_operations,
)
from xorcube.backends.triton.cnn import compute_cnn_features, compute_cnn_scores
from xorcube.backends.triton.lcn import compute_lcn_scores
from xorcube.core.architecture import Architecture, CNNArchitecture


def make_triton_operations(architecture: Architecture) -> NetworkOperations:
    operations = make_network_operations(architecture)
    if not isinstance(architecture, CNNArchitecture):
        # The backward pass keeps every field and its gradient.
        return operations._replace(
            compute_scores=partial(compute_lcn_scores, architecture),
            training_row_size=2 * (architecture.depth + 1) << architecture.dim,
        )
    # The backward pass keeps each stage's input, and at most three gradients at a time.
    sizes = [stage.inputs << stage.dim for stage in architecture.stages]
    return operations._replace(
        compute_scores=partial(compute_cnn_scores, architecture),
        compute_features=partial(compute_cnn_features, architecture),
        training_row_size=sum(sizes) + 3 * max(sizes) + architecture.n_outputs,
    )
