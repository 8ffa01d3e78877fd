"""The layer table, which describes a CNN to the kernels: one record per layer, the head last.

Each layer reads one buffer in the workspace and writes the next. A buffer has the layout
`[sample][channel][vertex]`, for ROWS samples. In the backward pass, a layer overwrites its input
with the gradient of the loss with respect to that input's pre-activation.
"""

from typing import Annotated, Any

import numpy as np
from numba import from_dtype
from numpy.typing import NDArray

CONV, SPECTRAL_CONV, NORM, MAX_POOL, MEAN_POOL, HEAD = range(6)

_FIELD_NAMES = (
    "kind",
    "dim",  # dimension of the input hypercube
    "n_inputs",  # channels
    "n_outputs",
    "self_tap",
    "activation",  # applied to the output
    "input_activation",  # the previous layer's activation
    "needs_input_gradient",  # in training, whether any previous layer has weights
    "is_deferred",  # in training, whether the second stage computes the weight gradient
    # Input and output buffers in the workspace.
    "input_offset",
    "input_sample_stride",
    "input_channel_stride",
    "output_offset",
    "output_sample_stride",
    "output_channel_stride",
    # Offsets in the parameters.
    "weight_offset",
    "n_weights",  # including padding
    "bias_offset",
    # A convolution's transposed weights in the workspace, or a max pool's argmax masks.
    "scratch_offset",
    "scratch_sample_stride",
    # A spectral convolution's buffers in the workspace.
    "factor_offset",
    "transposed_factor_offset",  # factors with inputs and outputs swapped
    "factor_gradient_offset",
    "gradient_spectra_offset",  # spectra of the input gradient
    # What the weight gradient needs of a sample: the head's inputs or a spectral convolution's
    # input spectra, then their output gradient. It is in the workspace unless `is_deferred`.
    "record_offset",
    "record_stride",
)
LAYER = np.dtype([(name, np.int64) for name in _FIELD_NAMES], align=True)

type Layer = Any  # a LAYER record, whose fields are attributes in compiled code
LayerTable = Annotated[NDArray[np.void], from_dtype(LAYER)[::1]]
