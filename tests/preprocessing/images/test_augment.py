"""`Augment`, and the warp kernel."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats

import xorcube as xc
from xorcube.backends.numba.warps import ELASTIC_GRID_SIZE, warp_images

SIDE = 41


def make_blob(row, column):
    rows, columns = np.mgrid[:SIDE, :SIDE] - SIDE // 2
    return np.exp(-((rows - row) ** 2 + (columns - column) ** 2) / 4)


def compute_centroids(row, column, **params):
    """Return the centroids of 500 augmentations of a blob, relative to the image's center."""
    images = xc.Augment(random_state=0, **params).fit_transform([make_blob(row, column)] * 500)
    grid = np.mgrid[:SIDE, :SIDE] - SIDE // 2
    return np.einsum("nrc,arc->an", images, grid) / images.sum(axis=(1, 2))


def assert_range_close(values, low, high):
    np.testing.assert_allclose([values.min(), values.max()], [low, high], atol=0.02 * (high - low))


def test_rotation_range():
    rows, columns = compute_centroids(0, 10, rotation=12)
    assert_range_close(np.degrees(np.arctan2(rows, columns)), -12, 12)
    np.testing.assert_allclose(np.hypot(rows, columns), 10, atol=0.02)


def test_scale_range():
    for coordinates in compute_centroids(10, 10, scale=0.1):
        assert_range_close(coordinates, 9, 11)


def test_shear_range():
    rows, columns = compute_centroids(10, 0, shear=0.15)
    assert_range_close(columns, -1.5, 1.5)
    np.testing.assert_allclose(rows, 10, atol=1e-3)


def test_integer_and_fractional_shift():
    assert set(compute_centroids(0, 0, shift=2).round(3).ravel()) == {-2, -1, 0, 1, 2}
    shifted = compute_centroids(0, 0, shift=1.5)
    assert_range_close(shifted, -1.5, 1.5)
    assert len(set(shifted.round(3).ravel())) > 100


def test_elastic_displacement_range_and_independence():
    top_left = compute_centroids(-7, -7, elastic=2) + 7
    bottom_right = compute_centroids(7, 7, elastic=2) - 7
    assert 1.5 < np.abs(top_left).max() <= 2.05
    assert abs(np.corrcoef(top_left[0], bottom_right[0])[0, 1]) < 0.2


@pytest.mark.parametrize(("background", "foreground"), [(10, 200), (200, 10)])
def test_background_fill_and_channel_alignment(background, foreground):
    images = np.full((50, 7, 9, 3), background, np.uint8)
    images[:, 3, 4] = foreground
    shifted = xc.Augment(shift=2, random_state=0).fit_transform(images)
    assert (shifted != background).sum(axis=(1, 2, 3)).tolist() == [3] * 50
    np.testing.assert_array_equal(shifted[..., 0], shifted[..., 2])


def test_pixel_noise_scale_and_clipping():
    images = np.tile([0.0, 127.5, 255.0], (2000, 5, 1))
    noisy = xc.Augment(pixel_noise=0.1, random_state=0).fit_transform(images)
    assert noisy[..., 1].std() == pytest.approx(12.75, rel=0.03)
    assert (noisy.min(), noisy.max()) == (0, 255)


def test_field_noise_unclipped_and_input_unchanged():
    fields = np.zeros((200, 100), np.float32)
    noisy = xc.Augment(field_noise=2, random_state=0).fit_transform(fields)
    assert noisy.std() == pytest.approx(2, rel=0.03)
    assert not fields.any()


def test_default_is_identity(digits):
    np.testing.assert_array_equal(xc.Augment().fit_transform(digits[0]), digits[0])


def test_transform_deterministic_across_n_jobs():
    images = [make_blob(3, 4)] * 200

    def augment_images(seed, n_jobs):
        augment = xc.Augment(
            rotation=9, elastic=1, pixel_noise=0.1, random_state=seed, n_jobs=n_jobs
        )
        return augment.fit_transform(images)

    expected = augment_images(seed=0, n_jobs=1)
    np.testing.assert_array_equal(augment_images(seed=0, n_jobs=3), expected)
    assert not np.array_equal(augment_images(seed=1, n_jobs=1), expected)


def test_rotation_of_table_raises(wine):
    with pytest.raises(ValueError, match="rotation can only be applied to images"):
        xc.Augment(rotation=5).fit(wine[0])


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 3))
def test_warp_matches_scipy_affine_transform(height, width, channels):
    rng = np.random.default_rng(0)
    planes = rng.random((2, channels, height, width), np.float32)
    matrices = np.eye(2, 3) + rng.normal(0, [0.3, 0.3, 3], (2, 2, 3))
    shifts = rng.normal(size=(2, 2, 1, 1))  # equal displacements at all grid points
    warped = planes.copy()
    warp_images(warped, matrices, np.tile(shifts, (1, 1, ELASTIC_GRID_SIZE, ELASTIC_GRID_SIZE)))
    for image, channel in np.ndindex(2, channels):
        matrix = matrices[image, :, :2]
        offset = matrices[image, :, 2] + shifts[image].ravel()
        expected = ndimage.affine_transform(
            planes[image, channel], matrix, offset, order=1, mode="grid-constant"
        )
        np.testing.assert_allclose(warped[image, channel], expected, atol=1e-4)


def test_noise_normality_and_independence():
    noise = xc.Augment(field_noise=1, random_state=0).fit_transform(np.zeros((999, 101)))
    assert stats.kstest(noise.ravel(), "norm").pvalue > 0.01
    assert np.abs(np.corrcoef(noise.T) - np.eye(101)).max() < 0.15
