"""The episode of a frozen reservoir."""

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from xorcube.backends.torch.dispatch import HAS_TRITON, uses_triton
from xorcube.backends.torch.operations import run_episodes
from xorcube.core.episodes import EpisodeParameters
from xorcube.core.hypercube import check_dim
from xorcube.reservoir.encoder import ReservoirEncoder
from xorcube.torch.base import make_module_rng
from xorcube.utils.typing import Seed

if HAS_TRITON:
    from xorcube.backends.triton import episodes as triton_episodes


class Reservoir(nn.Module):
    """The episode of `xorcube.ReservoirEncoder`, without that class's input scaling.

    It draws the same weights from the same seed. They are buffers, so gradients pass through the
    reservoir, and an optimizer does not change it.

    Parameters
    ----------
    dim : int
        Dimension of the hypercube, which has `2**dim` vertices.
    random_state : int, Generator or RandomState, default=None
        Seeds the weights. None follows `torch.manual_seed`.
    device : str or torch.device, default=None
        The PyTorch device of the buffers.
    **settings : dict
        Other parameters of `xorcube.ReservoirEncoder`, such as `n_steps` and `n_slices`.

    Attributes
    ----------
    recurrent : Tensor of shape (history_depth, dim, 2**dim)
        The recurrent weights.
    input : Tensor of shape (dim, 2**dim)
        The input weights.
    bias : Tensor of shape (2**dim,)
        The bias of each vertex.
    start : Tensor of shape (history_depth, 2**dim)
        The initial state.
    leak : float
        The leak rate.

    Examples
    --------
    >>> Reservoir(dim=6, n_slices=2)(torch.ones(5, 64)).shape
    torch.Size([5, 128])
    """

    def __init__(
        self,
        dim: int,
        *,
        random_state: Seed = None,
        device: "str | torch.device | None" = None,
        **settings: Any,
    ) -> None:
        rng = make_module_rng(random_state)
        encoder = ReservoirEncoder(check_dim(dim), random_state=rng, **settings)
        self._initialize_buffers(encoder.fit(np.zeros((1, 1))).parameters_)
        self.to(device)

    def forward(self, fields: Tensor) -> Tensor:
        """Run an episode for each sample.

        Parameters
        ----------
        fields : Tensor of shape (n_samples, n_vertices)
            Input fields, which are padded with zeros to `2**dim` vertices.

        Returns
        -------
        Tensor of shape (n_samples, n_slices * 2**dim)
            Features, the newest slice first.
        """
        weights = self.recurrent, self.input, self.bias, self.start
        run_batch = triton_episodes.run_episodes if uses_triton(self.bias) else run_episodes
        return run_batch(weights, fields, self.leak, self.n_steps, self.n_slices)

    def extra_repr(self) -> str:
        return f"dim={self.dim}, n_steps={self.n_steps}, leak_rate={self.leak}"

    @classmethod
    def _from_parameters(cls, parameters: EpisodeParameters) -> Self:
        reservoir = cls.__new__(cls)
        reservoir._initialize_buffers(parameters)
        return reservoir

    def _initialize_buffers(self, parameters: EpisodeParameters) -> None:
        super().__init__()
        self.dim = parameters.dim
        self.leak = parameters.leak_rate
        self.n_steps = parameters.n_steps
        self.n_slices = parameters.n_slices
        names = "recurrent", "input", "bias", "start"
        for name, array in zip(names, parameters.weights, strict=True):
            self.register_buffer(name, torch.tensor(array))
