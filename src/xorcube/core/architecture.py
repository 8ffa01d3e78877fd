"""The architectures of the CNN and the LCN: their weights' shapes and initialization."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from xorcube.core.layers import Conv, Pool
from xorcube.utils.display import align_columns
from xorcube.utils.parameters import check_flag, check_integer
from xorcube.utils.typing import Floats

LayerWeights = tuple[Floats, Floats]  # weight and bias
Weights = list[LayerWeights]  # one for each stage that has parameters
type Shape = tuple[int, ...]


class Stage(NamedTuple):
    """One operation of a CNN: "conv", "norm", "max pool", "mean pool" or "head"."""

    kind: str
    dim: int  # of its input
    inputs: int
    outputs: int
    activation: str = "none"
    self_tap: bool = False

    @property
    def weight_shape(self) -> Shape | None:
        """None for a pool. A convolution's self tap is its last."""
        return {
            "conv": (self.outputs, self.inputs, self.dim + self.self_tap),
            "norm": (self.outputs,),
            "head": (self.outputs, self.inputs, 1 << self.dim),
        }.get(self.kind)

    @property
    def n_weights(self) -> int:
        return math.prod(self.weight_shape) + self.outputs if self.weight_shape else 0

    def draw_weights(self, rng: np.random.Generator) -> LayerWeights:
        """Use Xavier initialization, or He for a rectifier with several input channels."""
        shape = self.weight_shape or ()
        bias = np.zeros(self.outputs, np.float32)
        if self.kind == "norm":
            return np.ones(shape, np.float32), bias
        outputs, inputs, tap_count = shape
        fan = inputs * tap_count
        if self.activation not in ("relu", "leaky_relu") or inputs == 1:
            fan += outputs if self.kind == "head" else outputs * tap_count
        return (2 * rng.random(shape, np.float32) - 1) * np.float32(math.sqrt(6 / fan)), bias


@dataclass(frozen=True)
class CNNArchitecture:
    """Layers on a hypercube, and a linear head. The field order is part of a checkpoint's key."""

    layers: tuple[Conv | Pool, ...]
    dim: int
    channels: int
    n_outputs: int
    has_rational_tanh: bool = False  # the approximation that imported weights were trained with

    @cached_property
    def stages(self) -> list[Stage]:
        stages = []
        dim = self.dim
        channels = self.channels
        for layer in self.layers:
            if isinstance(layer, Pool):
                stages.append(Stage(f"{layer.kind} pool", dim, channels, channels))
                dim -= 1
                continue
            outputs = int(layer.channels)
            stages.append(Stage("conv", dim, channels, outputs, self_tap=bool(layer.self_tap)))
            if layer.normalize:
                stages.append(Stage("norm", dim, outputs, outputs))
            activation = layer.activation or "none"
            if self.has_rational_tanh and activation == "tanh":
                activation = "rational_tanh"
            stages[-1] = stages[-1]._replace(activation=activation)
            channels = outputs
        return [*stages, Stage("head", dim, channels, self.n_outputs)]

    @property
    def n_weights(self) -> int:
        return sum(stage.n_weights for stage in self.stages)

    @property
    def n_features(self) -> int:
        """The size of the head's input."""
        return self.stages[-1].inputs << self.stages[-1].dim

    @property
    def is_trainable(self) -> bool:
        return not self.has_rational_tanh

    @property
    def layer_count(self) -> int:
        """The number of stages with parameters."""
        return len(self.list_weight_shapes())

    def list_weight_shapes(self) -> list[tuple[Shape, Shape]]:
        return [(shape, shape[:1]) for stage in self.stages if (shape := stage.weight_shape)]

    def draw_weights(self, rng: np.random.Generator) -> Weights:
        return [stage.draw_weights(rng) for stage in self.stages if stage.weight_shape]

    def format_summary(self) -> str:
        rows = [
            ["layer", "activation", "dim", "channels", "taps", "parameters"],
            ["input", "", str(self.dim), str(self.channels), "", ""],
        ]
        for stage, next_stage in zip(self.stages, [*self.stages[1:], None], strict=True):
            activation = "" if stage.activation == "none" else stage.activation
            dim = str(next_stage.dim) if next_stage else ""
            taps = str(stage.dim + stage.self_tap) if stage.kind == "conv" else ""
            rows.append(
                [stage.kind, activation, dim, str(stage.outputs), taps, f"{stage.n_weights:,}"]
            )
        rows.append(["total", "", "", "", "", f"{self.n_weights:,}"])
        return align_columns(rows, 2)


@dataclass(frozen=True)
class LCNArchitecture:
    """Each layer has weights of shape (dim, span, 2**dim), the newest field last, and a bias."""

    dim: int
    depth: int
    span: int
    tanh_last: bool
    has_bias: bool
    n_outputs: int

    channels: ClassVar[int] = 1
    is_trainable: ClassVar[bool] = True

    @property
    def n_weights(self) -> int:
        return self.depth * (self.dim * self.span + self.has_bias) << self.dim

    @property
    def layer_count(self) -> int:
        return self.depth

    def list_weight_shapes(self) -> list[tuple[Shape, Shape]]:
        return [((self.dim, self.span, 1 << self.dim), (1 << self.dim,))] * self.depth

    def draw_weights(self, rng: np.random.Generator) -> Weights:
        vertex_count = 1 << self.dim
        weights = rng.standard_normal((self.depth, self.dim, self.span, vertex_count), np.float32)
        weights *= np.float32(1 / math.sqrt(self.dim * self.span))
        return [(weight, np.zeros(vertex_count, np.float32)) for weight in weights]

    def format_summary(self) -> str:
        names = ["dim", "depth", "span", "n_outputs", "n_weights"]
        values = [self.dim, self.depth, self.span, self.n_outputs, self.n_weights]
        return align_columns([names, [f"{value:,}" for value in values]], 0)


Architecture = CNNArchitecture | LCNArchitecture


def make_lcn_architecture(
    dim: int, depth: int | None, span: int, tanh_last: bool, bias: bool, n_outputs: int
) -> LCNArchitecture:
    """Validate a user's parameters."""
    return LCNArchitecture(
        dim,
        2 * dim if depth is None else check_integer("depth", depth, 1),
        check_integer("span", span, 1),
        check_flag("tanh_last", tanh_last),
        check_flag("bias", bias),
        n_outputs,
    )
