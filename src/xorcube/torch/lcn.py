"""The locally connected network."""

import torch
from torch import Tensor, nn

from xorcube.backends.torch.dispatch import HAS_TRITON, uses_triton
from xorcube.backends.torch.operations import TensorWeights, compute_lcn_scores
from xorcube.core.architecture import LCNArchitecture, Weights, make_lcn_architecture
from xorcube.core.hypercube import check_dim
from xorcube.torch.base import NetworkModule, make_module_rng, make_parameter
from xorcube.utils.parameters import check_integer
from xorcube.utils.typing import Seed

if HAS_TRITON:
    from xorcube.backends.triton import lcn as triton_lcn


class LCN(NetworkModule):
    """The network of `xorcube.LCNRegressor`, in which each vertex has its own weights.

    Parameters
    ----------
    dim : int
        Dimension of the hypercube, which has `2**dim` vertices.
    depth : int, default=None
        Number of layers. None is `2 * dim`.
    span : int, default=5
        Number of preceding fields that each layer reads.
    tanh_last : bool, default=False
        Whether the last layer also applies tanh.
    bias : bool, default=True
        Whether each vertex of each layer has a bias.
    n_outputs : int, default=None
        Number of leading vertices of the last field to return. None is all of them.
    random_state : int, Generator or RandomState, default=None
        Seeds the initial weights. None follows `torch.manual_seed`.

    Attributes
    ----------
    weights : torch.nn.ParameterList
        Each layer's weights, of shape (dim, span, 2**dim), with the newest field last.
    biases : torch.nn.ParameterList
        Each layer's bias, of shape (2**dim,). Empty if `bias` is False.

    Examples
    --------
    >>> LCN(dim=5, depth=4)(torch.ones(3, 32)).shape
    torch.Size([3, 32])
    """

    architecture: LCNArchitecture

    def __init__(
        self,
        dim: int,
        depth: int | None = None,
        span: int = 5,
        *,
        tanh_last: bool = False,
        bias: bool = True,
        n_outputs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        dim = check_dim(dim)
        if n_outputs is None:
            n_outputs = 1 << dim
        n_outputs = check_integer("n_outputs", n_outputs, 1, 1 << dim)
        architecture = make_lcn_architecture(dim, depth, span, tanh_last, bias, n_outputs)
        super().__init__(architecture, architecture.draw_weights(make_module_rng(random_state)))

    def forward(self, fields: Tensor) -> Tensor:
        """Compute the outputs.

        Parameters
        ----------
        fields : Tensor of shape (n_samples, n_vertices)
            Input fields, which are padded with zeros to `2**dim` vertices.

        Returns
        -------
        Tensor of shape (n_samples, n_outputs)
            The leading vertices of the last field.
        """
        weights = self._list_weights()
        if uses_triton(self.weights[0]):
            return triton_lcn.compute_lcn_scores(self.architecture, weights, fields)
        return compute_lcn_scores(self.architecture, weights, fields)

    def _create_layers(self, weights: Weights) -> None:
        self.weights = nn.ParameterList(make_parameter(weight) for weight, _ in weights)
        self.biases = nn.ParameterList()
        if self.architecture.has_bias:
            self.biases.extend(make_parameter(bias) for _, bias in weights)

    def _list_weights(self) -> TensorWeights:
        biases = self.biases or [torch.zeros_like(weight[0, 0]) for weight in self.weights]
        return list(zip(self.weights, biases, strict=True))

    def _describe_layers(self) -> LCNArchitecture:
        return self.architecture
