"""Type aliases."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]  # of any dtype
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Ints = NDArray[np.int64]
Bits = NDArray[np.uint16]
Mask = NDArray[np.bool_]
LabeledSamples = tuple[Array, Array]  # X and y

type Seed = int | np.random.RandomState | np.random.Generator | None
type AnyPath = str | os.PathLike[str]
