"""`ImagePacker` and `ImageUnpacker`."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import xorcube as xc
from xorcube.preprocessing.images.layouts import LAYOUTS
from xorcube.preprocessing.images.unpacker import ImageUnpacker

SIDE_LENGTHS = st.integers(1, 40)


def make_index_image(height, width):
    return np.arange(height * width).reshape(1, height, width)


def test_rows_center_matches_published_layout():
    image = np.random.default_rng(0).integers(256, size=(28, 28), dtype=np.uint8)
    image[0, :2] = 0, 255
    expected = np.r_[image.ravel(), image[6:21, 6:22].ravel()] / 127.5 - 1
    field = xc.ImagePacker(layout="rows_center").fit_transform(image[None])
    np.testing.assert_allclose(field, expected[None], atol=2e-7)


@given(SIDE_LENGTHS, SIDE_LENGTHS, st.sampled_from(["rows", "rows_center", "gray"]))
def test_layout_contains_every_pixel_and_padding(height, width, layout):
    packer = xc.ImagePacker(layout=layout)
    [field] = packer.fit_transform(make_index_image(height, width))
    has_pixel = packer.addresses_ >= 0
    assert set(packer.addresses_[has_pixel]) == set(range(height * width))
    expected = np.linspace(-1, 1, height * width)[packer.addresses_]
    np.testing.assert_allclose(field, np.where(has_pixel, expected, -1), atol=1e-6)


@given(SIDE_LENGTHS, SIDE_LENGTHS)
def test_gray_layout_preserves_adjacency(height, width):
    addresses = xc.ImagePacker().fit(make_index_image(height, width)).addresses_
    vertices = addresses.argsort()[-height * width :].reshape(height, width)
    for grid in vertices, vertices.T:
        assert (np.bitwise_count(grid[1:] ^ grid[:-1]) == 1).all()


def test_transform_invariant_to_units_and_flattening(digits):
    images = digits[0]
    expected = xc.ImagePacker().fit_transform(images)
    for variant in (
        images.astype(np.uint8),
        images / 16,
        images + 1e9,
        images.reshape(-1, 64),
        images[..., None],
    ):
        np.testing.assert_allclose(xc.ImagePacker().fit_transform(variant), expected, atol=1e-6)


def test_transform_uses_training_pixel_range(digits):
    packer = xc.ImagePacker().fit(digits[0])
    np.testing.assert_array_equal(packer.transform(np.full((1, 8, 8), 8)), 0)


def test_color_planes_become_channels():
    images = np.random.default_rng(0).integers(2, size=(4, 5, 6, 3))
    fields = xc.ImagePacker().fit_transform(images)
    np.testing.assert_array_equal(fields[:, 2], xc.ImagePacker().fit_transform(images[..., 2]))


def test_channels_first_raises():
    with pytest.raises(ValueError, match=r"transpose\(0, 2, 3, 1\)"):
        xc.ImagePacker().fit(np.zeros((2, 3, 32, 32)))


def test_insufficient_dim_raises():
    with pytest.raises(ValueError, match="Use dim=10"):
        xc.ImagePacker(dim=9).fit(make_index_image(20, 20))


def test_padding_value():
    field = xc.ImagePacker(3, "rows", padding=0).fit_transform([[[0, 2], [2, 0]]])
    np.testing.assert_array_equal(field, [[-1, 1, 1, -1, 0, 0, 0, 0]])


@given(SIDE_LENGTHS, SIDE_LENGTHS, st.none() | st.integers(2, 9))
def test_patches_cover_image_for_any_dim(height, width, dim):
    packer = xc.ImagePacker(dim, "patches")
    [field] = packer.fit_transform(make_index_image(height, width))
    assert set(packer.addresses_.ravel()) == set(range(height * width))
    expected = np.linspace(-1, 1, height * width)[packer.addresses_]
    np.testing.assert_allclose(field.ravel(), expected.ravel(), atol=1e-6)


def test_adjacent_patches_are_mirrored_neighbors():
    patches = (
        xc.ImagePacker(layout="patches")
        .fit(make_index_image(28, 28))
        .addresses_.T.reshape(64, 5, 5)
    )
    grid = patches.min(axis=(1, 2)).argsort().reshape(8, 8)
    for vertices in grid, grid.T:
        assert (np.bitwise_count(vertices[1:] ^ vertices[:-1]) == 1).all()
    np.testing.assert_array_equal(patches[grid[0, 1]], patches[0][:, ::-1] + 3)
    np.testing.assert_array_equal(patches[grid[1, 0]], patches[0][::-1] + 3 * 28)


@given(SIDE_LENGTHS, SIDE_LENGTHS, st.integers(2, 11))
def test_resize_matches_pillow(height, width, dim):
    image = np.random.default_rng(0).uniform(-1, 1, (height, width)).astype(np.float32)
    packer = xc.ImagePacker(dim, "resize").fit([np.full_like(image, value) for value in (-1, 1)])
    [field] = packer.transform([image])
    side = math.isqrt(1 << dim)
    expected = Image.fromarray(image).resize((side, side), Image.Resampling.BILINEAR)
    np.testing.assert_allclose(field[: side * side], np.ravel(expected), atol=1e-5)
    assert (field[side * side :] == -1).all()


@pytest.mark.parametrize("dim", [10, 11])
def test_resize_gradient_matches_reference(digits, dim):
    images = digits[0][:20]
    side = math.isqrt(1 << (dim - 1))
    fields = xc.ImagePacker(dim, "resize_gradient").fit_transform(images).reshape(20, 2, -1)
    np.testing.assert_array_equal(
        fields[:, 0], xc.ImagePacker(dim - 1, "resize").fit_transform(images)
    )
    resized = fields[:, 0, : side * side].reshape(20, side, side)
    differences = [np.diff(resized, axis=axis, append=resized.take([-1], axis)) for axis in (1, 2)]
    magnitudes = np.hypot(*differences)
    expected = 2 * magnitudes / magnitudes.max(axis=(1, 2), keepdims=True) - 1
    np.testing.assert_allclose(fields[:, 1, : side * side], expected.reshape(20, -1), atol=1e-5)
    assert (fields[..., side * side :] == -1).all()


def test_constant_image_has_zero_gradient():
    images = np.linspace(0, 255, 30)[:, None, None] * np.ones((7, 13))
    fields = xc.ImagePacker(9, "resize_gradient").fit_transform(images)
    assert (fields[:, 256:] == -1).all()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_color_images_and_channels_packed_independently(layout):
    images = np.random.default_rng(0).integers(256, size=(40, 11, 23, 3), dtype=np.uint8)
    packer = xc.ImagePacker(layout=layout)
    fields = packer.fit_transform(images)
    assert fields.shape == (40, 3 * packer.addresses_.size >> packer.dim_, 1 << packer.dim_)
    np.testing.assert_array_equal(packer.transform(images[7:8]), fields[7:8])
    red_clipped = packer.transform(np.minimum(images, [100, 255, 255])).reshape(40, 3, -1)
    half = slice(red_clipped.shape[2] // 2)  # a gradient is scaled over all channels
    np.testing.assert_allclose(
        red_clipped[:, 1:, half], fields.reshape(40, 3, -1)[:, 1:, half], atol=1e-6
    )


@pytest.mark.parametrize("shape", [(28, 28), (5, 9, 3), (4, 4, 1)])
def test_unpacker_inverts_rows_center(shape):
    images = np.random.default_rng(0).integers(2, size=(30, *shape)) * 2.0 - 1
    fields = xc.ImagePacker(layout="rows_center").fit_transform(images).reshape(30, -1)
    unpacker = ImageUnpacker(shape).fit(fields)
    np.testing.assert_array_equal(unpacker.transform(3 * fields), images)
    impulse_responses = unpacker.transform(np.eye(fields.shape[1])).reshape(fields.shape[1], -1)
    np.testing.assert_array_equal(impulse_responses.sum(axis=0), 1)


def test_transform_deterministic_across_n_jobs():
    images = np.random.default_rng(0).random((900, 30, 30))
    expected = xc.ImagePacker(layout="resize", n_jobs=1).fit_transform(images)
    fields = xc.ImagePacker(layout="resize", n_jobs=3).fit_transform(images)
    np.testing.assert_array_equal(fields, expected)
