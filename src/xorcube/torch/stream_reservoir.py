"""A frozen reservoir that takes one step for each sample of a sequence."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from xorcube.backends.torch.dispatch import HAS_TRITON, uses_triton
from xorcube.backends.torch.streams import run_streams
from xorcube.core.hypercube import check_dim
from xorcube.reservoir import stream_reservoir
from xorcube.torch.base import make_module_rng
from xorcube.utils.parameters import check_integer
from xorcube.utils.typing import Seed

if HAS_TRITON:
    from xorcube.backends.triton import stream_operators


class StreamReservoir(nn.Module):
    """The states of `xorcube.StreamReservoir`, without that class's standardization.

    It draws the same weights from the same seed. They are buffers, so gradients pass through the
    reservoir, and an optimizer does not change it. The Triton kernel, which float32 CUDA tensors
    use, has no second derivative.

    Parameters
    ----------
    dim : int
        Dimension of the hypercube, which has `2**dim` vertices.
    n_channels : int, default=1
        The number of input values in each step.
    random_state : int, Generator or RandomState, default=None
        Seeds the weights. None follows `torch.manual_seed`.
    device : str or torch.device, default=None
        The PyTorch device of the buffers.
    **settings : dict
        Other parameters of `xorcube.StreamReservoir`, such as `history_depth` and `leak_rate`.
        `standardize` cannot be True.

    Attributes
    ----------
    recurrent : Tensor of shape (history_depth, dim, 2**dim)
        The recurrent weights.
    input : Tensor of shape (n_channels, 2**dim)
        The input weights.
    bias : Tensor of shape (2**dim,)
        The bias of each vertex.
    initial_state : Tensor of shape ((n_slices + history_depth) * 2**dim,)
        The state before the first step.

    Examples
    --------
    >>> StreamReservoir(dim=6, n_channels=3)(torch.ones(5, 20, 3)).shape
    torch.Size([5, 20, 64])
    """

    def __init__(
        self,
        dim: int,
        n_channels: int = 1,
        *,
        random_state: Seed = None,
        device: "str | torch.device | None" = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        if settings.get("standardize"):
            raise ValueError(
                f"standardize must be False or None, not {settings['standardize']!r}, because the "
                "module has no training data. Standardize its inputs instead."
            )
        self.dim = check_dim(dim)
        self.n_channels = check_integer("n_channels", n_channels, 1)
        rng = make_module_rng(random_state)
        estimator = stream_reservoir.StreamReservoir(self.dim, random_state=rng, **settings)
        estimator._fit_steps(np.zeros((1, self.n_channels)))
        parameters = estimator.parameters_
        self.leak_rate = parameters.leak_rate
        self.n_slices = parameters.n_slices
        arrays = parameters.weights._asdict() | {"initial_state": parameters.initial_state}
        for name, array in arrays.items():
            self.register_buffer(name, torch.tensor(array, device=device))

    def forward(self, inputs: Tensor) -> Tensor:
        """Run each sequence from the initial state.

        Parameters
        ----------
        inputs : Tensor of shape (n_sequences, n_steps, n_channels)
            Sequences, on the device of the buffers.

        Returns
        -------
        Tensor of shape (n_sequences, n_steps, n_slices * 2**dim)
            The features after each step, the newest slice first.
        """
        if inputs.ndim != 3 or inputs.shape[2] != self.n_channels:
            raise ValueError(
                f"inputs must have the shape (n_sequences, n_steps, {self.n_channels}), not "
                f"{tuple(inputs.shape)}."
            )
        if inputs.device != self.bias.device:
            raise ValueError(
                f"inputs must be on the module's device, {self.bias.device}, not {inputs.device}."
            )
        inputs = inputs.to(self.bias.dtype)
        weights = self.recurrent, self.input, self.bias, self.initial_state
        if all(uses_triton(weight) and not weight.requires_grad for weight in weights):
            return stream_operators.run_streams(weights, inputs, self.leak_rate, self.n_slices)
        return run_streams(weights, inputs, self.leak_rate, self.n_slices)

    def extra_repr(self) -> str:
        return f"dim={self.dim}, n_channels={self.n_channels}, leak_rate={self.leak_rate}"
