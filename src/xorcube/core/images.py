"""The parameters of image augmentation and packing, independent of any back end."""

from collections.abc import Callable
from typing import NamedTuple

from xorcube.utils.typing import Bits, Doubles, Floats, Ints


class GaussianNoise(NamedTuple):
    """The values `std * quantiles[indices]`."""

    quantiles: Floats  # one for each 16-bit index
    indices: Bits
    std: float


class ImageAugmentation(NamedTuple):
    """The random draws for a batch of images. None disables a step."""

    background: Doubles  # (channels,), the value of pixels outside the image
    pixel_range: tuple[float, float]  # noisy pixels are clipped to it
    matrices: Doubles | None  # (n, 2, 3), from an output pixel's (row, column, 1) to its source
    displacements: Doubles | None  # (n, 2, grid, grid), added to the source coordinates
    noise: GaussianNoise | None  # with indices of shape (n, channels, height, width)


class ImagePacking(NamedTuple):
    """Scales `pixel_range` to [-1, 1], and gathers `addresses` from each channel."""

    pixel_range: tuple[float, float]
    addresses: Ints  # -1 selects `padding`
    padding: float
    # Maps scaled planes, (n, channels, height, width), to the parts that `addresses` indexes.
    resize: Callable[[Floats], list[Floats]] | None
