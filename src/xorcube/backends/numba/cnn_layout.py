"""The memory layout of a CNN's parameters and activations, which depends on the CPU."""

import math
from collections.abc import Iterator
from itertools import filterfalse

import numpy as np

from xorcube.backends.numba.kernels import walsh
from xorcube.backends.numba.kernels.activations import ACTIVATIONS, NONE
from xorcube.backends.numba.kernels.factors import compute_factor_buffer_size
from xorcube.backends.numba.kernels.table import (
    CONV,
    HEAD,
    LAYER,
    MAX_POOL,
    MEAN_POOL,
    NORM,
    SPECTRAL_CONV,
)
from xorcube.backends.numba.kernels.tiles import LANE_BITS, LANES, ROWS, aligned_zeros, round_up
from xorcube.backends.numba.training_plan import Segment
from xorcube.core.architecture import CNNArchitecture, Weights
from xorcube.utils.typing import Bits, Floats, Ints

_LAYER_KINDS = {
    "conv": CONV,
    "norm": NORM,
    "max pool": MAX_POOL,
    "mean pool": MEAN_POOL,
    "head": HEAD,
}
_CONV_KINDS = (CONV, SPECTRAL_CONV)


class CNNLayout:
    """The layer table, and the sizes of the flat arrays that its offsets refer to.

    The parameters are the deferred weights, from index `n_deferred` the other weights, and from
    `n_decayed` the normalization gains and the biases. `for_training` adds the buffers of the
    backward pass to the workspace, and does not affect the parameter layout.
    """

    def __init__(self, architecture: CNNArchitecture, for_training: bool) -> None:
        self.architecture = architecture
        self.for_training = for_training
        self.table = np.zeros(len(architecture.stages), LAYER)
        self.n_parameters = 0
        self.workspace_size = 0
        self.n_argmax_masks = 0
        self.record_size = 0
        self.segments: list[Segment] = []
        self._describe_layers()
        self._allocate_activations()
        self._allocate_scratch()
        self._allocate_parameters()
        self._allocate_records()
        self.cost = sum(map(_estimate_cost, self.table))

    def create_workspace(self) -> tuple[Floats, Bits]:
        """Allocate one thread's activation buffer and argmax masks."""
        return aligned_zeros(self.workspace_size), self.create_argmax_masks()

    def create_argmax_masks(self) -> Bits:
        return np.empty(self.n_argmax_masks, np.uint16)

    def pack_weights(self, weights: Weights) -> Floats:
        parameters = aligned_zeros(self.n_parameters)
        for row, (values, bias) in zip(self._iter_weighted_rows(), weights, strict=True):
            block = self._get_weight_view(row, parameters)
            padded = np.zeros(self._get_padded_shape(row), np.float32)
            padded[_get_unpadded_index(row)] = values
            block[:] = padded.reshape(block.shape)
            parameters[row["bias_offset"] :][: len(bias)] = bias
        return parameters

    def unpack_weights(self, parameters: Floats) -> Weights:
        weights = []
        for row in self._iter_weighted_rows():
            padded = self._get_weight_view(row, parameters).reshape(self._get_padded_shape(row))
            values = padded[_get_unpadded_index(row)].copy()
            weights.append((values, parameters[row["bias_offset"] :][: row["n_outputs"]].copy()))
        return weights

    def _describe_layers(self) -> None:
        for index, stage in enumerate(self.architecture.stages):
            row = self.table[index]
            row["kind"] = _LAYER_KINDS[stage.kind]
            row["activation"] = ACTIVATIONS.index(stage.activation)
            row["dim"] = stage.dim
            row["n_inputs"] = stage.inputs
            row["n_outputs"] = stage.outputs
            row["self_tap"] = stage.self_tap
            if row["kind"] == CONV and _estimate_spectral_cost(row) < _estimate_direct_cost(row):
                row["kind"] = SPECTRAL_CONV
            if row["kind"] == MAX_POOL and index:
                # Activating after the pool gives the same result from half as many values.
                previous = self.table[index - 1]
                row["activation"] = previous["activation"]
                previous["activation"] = NONE
        self.table["input_activation"][1:] = self.table["activation"][:-1]
        has_weights = [bool(stage.weight_shape) for stage in self.architecture.stages]
        self.table["needs_input_gradient"][has_weights.index(True) + 1 :] = self.for_training
        is_deferred = [_is_deferrable(row) for row in self.table]
        self.table["is_deferred"] = np.logical_and(is_deferred, self.for_training)

    def _allocate_activations(self) -> None:
        for row in self.table:
            channel_stride = _pad_stride(max(1 << int(row["dim"]), LANES))
            sample_stride = _pad_stride(round_up(int(row["n_inputs"]), ROWS) * channel_stride)
            row["input_offset"] = self._reserve_workspace(ROWS * sample_stride)
            row["input_sample_stride"] = sample_stride
            row["input_channel_stride"] = channel_stride
        for suffix in "offset", "sample_stride", "channel_stride":
            self.table[f"output_{suffix}"][:-1] = self.table[f"input_{suffix}"][1:]
        head = self.table[-1]
        head["output_offset"] = self._reserve_workspace(int(head["n_outputs"]) * ROWS)

    def _allocate_scratch(self) -> None:
        for row in self.table[:-1]:
            n_inputs = int(row["n_inputs"])
            n_outputs = int(row["n_outputs"])
            if row["kind"] == MAX_POOL:
                masks_per_channel = int(row["output_channel_stride"]) // LANES
                sample_stride = round_up(n_outputs, ROWS) * masks_per_channel
                row["scratch_offset"] = self.n_argmax_masks
                row["scratch_sample_stride"] = sample_stride
                self.n_argmax_masks += ROWS * sample_stride
            if row["kind"] == CONV and row["needs_input_gradient"]:
                n_weights = round_up(n_inputs, ROWS) * n_outputs * _count_taps(row)
                row["scratch_offset"] = self._reserve_workspace(n_weights)
            if row["kind"] != SPECTRAL_CONV:
                continue
            factor_size = compute_factor_buffer_size(int(row["dim"]), n_inputs, n_outputs)
            row["factor_offset"] = self._reserve_workspace(factor_size)
            if self.for_training:
                row["factor_gradient_offset"] = self._reserve_workspace(factor_size)
            if row["needs_input_gradient"]:
                gradient_size = ROWS * int(row["input_sample_stride"])
                row["transposed_factor_offset"] = self._reserve_workspace(factor_size)
                row["gradient_spectra_offset"] = self._reserve_workspace(gradient_size)

    def _allocate_parameters(self) -> None:
        for row in filter(_is_deferrable, self.table):
            self._reserve_weights(row)
            self.segments.append(
                Segment(int(row["weight_offset"]), self.n_parameters, _compute_task_unit(row))
            )
        self.n_deferred = self.n_parameters
        for row in filterfalse(_is_deferrable, self._iter_weighted_rows(*_CONV_KINDS, HEAD)):
            self._reserve_weights(row)
        self.n_decayed = self.n_parameters
        for row in self._iter_weighted_rows(NORM):
            self._reserve_weights(row)
        for row in self._iter_weighted_rows():
            row["bias_offset"] = self._reserve_parameters(int(row["n_outputs"]))
        self.segments.append(Segment(self.n_deferred, self.n_parameters, LANES))

    def _allocate_records(self) -> None:
        for row in self._iter_weighted_rows(SPECTRAL_CONV, HEAD):
            n_outputs = int(row["n_outputs"])
            if row["kind"] == HEAD:
                size = int(row["n_weights"]) // n_outputs + round_up(n_outputs, LANES)
            else:
                n_deltas = round_up(n_outputs, ROWS) if self.for_training else 0
                size = (int(row["n_inputs"]) + n_deltas) * int(row["input_channel_stride"])
            if row["is_deferred"]:
                row["record_offset"] = self.record_size
                self.record_size += size
            elif self.for_training or row["kind"] != HEAD:
                row["record_stride"] = _pad_stride(size)
                row["record_offset"] = self._reserve_workspace(ROWS * _pad_stride(size))
        # The second stage reads a few lines of many records, which must use different cache sets.
        self.record_size = round_up(self.record_size, 64 * LANES) + 17 * LANES
        self.table["record_stride"][self.table["is_deferred"] > 0] = self.record_size

    def _reserve_weights(self, row: np.void) -> None:
        size = math.prod(self._get_padded_shape(row))
        row["n_weights"] = round_up(size, _compute_task_unit(row)) if row["kind"] == HEAD else size
        row["weight_offset"] = self._reserve_parameters(int(row["n_weights"]))

    def _reserve_workspace(self, size: int) -> int:
        start = self.workspace_size
        self.workspace_size += round_up(size, LANES)
        return start

    def _reserve_parameters(self, size: int) -> int:
        start = self.n_parameters
        self.n_parameters += round_up(size, LANES)
        return start

    def _iter_weighted_rows(self, *kinds: int) -> Iterator[np.void]:
        return (row for row in self.table if row["kind"] in (kinds or (*_CONV_KINDS, NORM, HEAD)))

    @staticmethod
    def _get_padded_shape(row: np.void) -> tuple[int, int, int]:
        n_outputs = int(row["n_outputs"])
        n_inputs = int(row["n_inputs"])
        channel_stride = int(row["input_channel_stride"])
        if row["kind"] == HEAD:
            return n_outputs, n_inputs, channel_stride
        if row["kind"] == NORM:
            return round_up(n_outputs, ROWS), 1, 1
        return round_up(n_outputs, ROWS), n_inputs, _count_taps(row)

    def _get_weight_view(self, row: np.void, parameters: Floats) -> Floats:
        """Return a view of a layer's weights, in the element order of its padded shape."""
        n_outputs, n_inputs, n_columns = self._get_padded_shape(row)
        flat = parameters[row["weight_offset"] :][: n_outputs * n_inputs * n_columns]
        if row["kind"] == HEAD:
            return flat.reshape(-1, n_outputs, LANES).swapaxes(0, 1)
        return flat.reshape(n_outputs // ROWS, -1, ROWS).swapaxes(1, 2)


def _count_taps(row: np.void) -> int:
    return max(int(row["dim"]), LANE_BITS) + 1


def _is_deferrable(row: np.void) -> bool:
    """Return whether saving a layer's activations is cheaper than a gradient for each shard."""
    n_inputs = int(row["n_inputs"])
    n_outputs = int(row["n_outputs"])
    if row["kind"] == HEAD:
        return n_outputs > 2
    has_many_pairs = 8 * n_inputs * n_outputs > (n_inputs + n_outputs) << int(row["dim"])
    return row["kind"] == SPECTRAL_CONV and has_many_pairs


def _compute_task_unit(row: np.void) -> int:
    """Return the fewest whole tiles of a deferred layer's weights that are whole vectors too."""
    if row["kind"] == HEAD:
        return ROWS * LANES * int(row["n_outputs"])
    return math.lcm(ROWS * int(row["n_inputs"]) * _count_taps(row), LANES)


def _estimate_cost(row: np.void) -> int:
    """Estimate the multiply-adds of one sample's forward pass, counting 8 per stored value."""
    n_inputs = int(row["n_inputs"])
    n_outputs = int(row["n_outputs"])
    if row["kind"] == HEAD:
        return n_inputs * n_outputs * int(row["input_channel_stride"])
    cost_per_vertex = 8.0 * n_outputs
    if row["kind"] in _CONV_KINDS:
        cost_per_vertex += min(_estimate_direct_cost(row), _estimate_spectral_cost(row))
    return int(cost_per_vertex) << int(row["dim"])


def _estimate_direct_cost(row: np.void) -> float:
    """Return the multiply-adds per vertex of a direct convolution."""
    return int(row["n_inputs"]) * round_up(int(row["n_outputs"]), ROWS) * _count_taps(row)


def _estimate_spectral_cost(row: np.void) -> float:
    dim = int(row["dim"])
    n_inputs = int(row["n_inputs"])
    n_outputs = int(row["n_outputs"])
    if dim < walsh.MIN_DIM:
        return math.inf
    return 1.5 * n_inputs * round_up(n_outputs, ROWS) + 2 * dim * (n_inputs + n_outputs)


def _get_unpadded_index(row: np.void) -> tuple[slice | int | Ints, ...]:
    """Return the index that selects the weights from a layer's padded array."""
    outputs = slice(row["n_outputs"])
    if row["kind"] == NORM:
        return outputs, 0, 0
    if row["kind"] == HEAD:
        return outputs, slice(None), slice(1 << int(row["dim"]))
    return outputs, slice(None), np.array([*range(row["dim"]), *[-1] * row["self_tap"]], np.intp)


def _pad_stride(stride: int) -> int:
    """Pad a stride that would map all rows of a tile to the same cache sets."""
    return stride + LANES if stride % 512 == 0 else stride
