"""Read image files, and directories of them with a subdirectory for each class."""

__lazy_modules__ = ["PIL"]

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image, ImageOps

from xorcube.utils import threads
from xorcube.utils.batching import iter_row_slices, sample_row_indices
from xorcube.utils.data_log import logger
from xorcube.utils.memory import check_memory
from xorcube.utils.typing import Array

IMAGE_SUFFIXES = {
    *(".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"),
    *(".pbm", ".pgm", ".ppm"),  # Netpbm
}
# Some of Pillow's other readers start external programs.
_FORMATS = "BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP"
_HIGH_DEPTH_MODES = "I", "I;16", "I;16B", "I;16L", "F"
_MODES_BY_CHANNEL_COUNT = {3: "RGB", 4: "RGBA"}
_DEFAULT_MAX_SIDE = 64
_SHAPE_SAMPLE_COUNT = 200
_EXIF_ORIENTATION_TAG = 274  # values from 5 on swap the width and the height
_WORK_PER_FILE = 1e7


@dataclass(frozen=True)
class ImageFileDataset:
    """Image files, which are read as an array of shape (n_images, height, width[, channels])."""

    root: Path
    paths: Sequence[Path]

    @classmethod
    def from_path(cls, root: Path) -> Self:
        """Find the images in a directory and its subdirectories, except hidden ones."""
        if root.is_file():
            return cls(root.parent, [root])
        files = sorted(_iter_visible_files(root))
        paths = [path for path in files if path.suffix.lower() in IMAGE_SUFFIXES]
        if not paths:
            raise ValueError(
                f"{root} has no images, and no IDX files with names such as "
                "train-images-idx3-ubyte and train-labels-idx1-ubyte."
            )
        if others := [path for path in files if path.suffix.lower() not in IMAGE_SUFFIXES]:
            count = f"{len(others):,}"
            logger.info("Skipped %s file(s) that are not images, such as %s.", count, others[0])
        return cls(root, paths)

    def __len__(self) -> int:
        return len(self.paths)

    def get_names(self) -> Array:
        return np.array([path.relative_to(self.root).as_posix() for path in self.paths], object)

    def get_labels(self) -> Array:
        """Return the first directory in each image's relative path."""
        names = self.get_names()
        for name in names:
            if "/" not in name:
                raise ValueError(f"{self.root / name} is in no subdirectory, so it has no class.")
        return np.array([name.partition("/")[0] for name in names], object)

    def infer_shape(self, image_size: int | None) -> tuple[int, ...]:
        """Return a sample's most frequent shape, scaled so that the longer side is `image_size`."""
        sizes = Counter[tuple[int, int]]()
        has_color = False
        for index in sample_row_indices(len(self), _SHAPE_SAMPLE_COUNT):
            with _open_image(self.paths[index]) as image:
                is_rotated = image.getexif().get(_EXIF_ORIENTATION_TAG, 1) > 4
                sizes[image.size if is_rotated else (image.height, image.width)] += 1
                if not (has_color or image.mode in ("1", "L", *_HIGH_DEPTH_MODES)):
                    has_color = bool(np.ptp(_convert_image(image, (16, 16, 3)), axis=2).any())
        [(size, _)] = sizes.most_common(1)
        scale = (image_size or min(_DEFAULT_MAX_SIDE, max(size))) / max(size)
        height, width = (max(round(scale * side), 1) for side in size)
        if list(sizes) != [(height, width)]:
            logger.info(
                "Resized the images to %d by %d pixels. `image_size` sets that.", width, height
            )
        return (height, width, 3) if has_color else (height, width)

    def read_images(
        self, shape: tuple[int, ...], n_jobs: int | None = None, rows: slice = slice(None)
    ) -> Array:
        paths = self.paths[rows]
        byte_count = 8 * len(paths) * math.prod(shape)
        check_memory(byte_count, f"Reading {len(paths):,} images", "Set a smaller `image_size`.")
        images: dict[int, Array] = {}

        def read_batch(batch: slice) -> None:
            for index in range(len(paths))[batch]:
                with _open_image(paths[index]) as image:
                    images[index] = _convert_image(image, shape)

        batches = iter_row_slices(len(paths), 1, 16)
        threads.run_tasks(read_batch, batches, _WORK_PER_FILE * len(paths), n_jobs)
        if len({image.dtype for image in images.values()}) > 1:
            raise ValueError(
                f"{self.root} has both 8-bit images and ones of a higher depth. Convert one kind."
            )
        return np.stack([images[index] for index in range(len(paths))])


def _iter_visible_files(directory: Path) -> Iterator[Path]:
    for path in directory.iterdir():
        if path.name.startswith((".", "__MACOSX")) or path.name == "Thumbs.db":
            continue
        if not path.is_dir():
            yield path
        elif not (path.is_symlink() and directory.resolve().is_relative_to(path.resolve())):
            yield from _iter_visible_files(path)


@contextmanager
def _open_image(path: Path) -> "Iterator[Image.Image]":
    try:
        with Image.open(path, formats=_FORMATS) as image:
            yield image
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise ValueError(f"{path} cannot be read as an image: {error}.") from error


def _convert_image(image: "Image.Image", shape: tuple[int, ...]) -> Array:
    """Return upright pixels on a white background, from 0 to 255 unless the depth is higher."""
    height, width, channel_count = (*shape, 1)[:3]
    draft_side = 2 * max(height, width)
    image.draft(None, (draft_side, draft_side))  # a JPEG decodes faster at a smaller scale
    image = ImageOps.exif_transpose(image)
    mode = _MODES_BY_CHANNEL_COUNT.get(channel_count, "L")
    if image.has_transparency_data and mode != "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("F" if image.mode in _HIGH_DEPTH_MODES else mode)
    pixels = np.atleast_3d(np.asarray(image.resize((width, height), Image.Resampling.BILINEAR)))
    return np.broadcast_to(pixels, (height, width, channel_count)).reshape(shape)
