"""Augmentation, packing and scaling on a device, and the arrays that components exchange."""

from unittest.mock import patch

import numpy as np
import pytest
import torch
from fitted_models import interrupt_after
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import xorcube as xc
from xorcube.backends.selection import get_backend
from xorcube.core.images import ImagePacking
from xorcube.core.scaling import ColumnScaler

arrays_module = pytest.importorskip("xorcube.backends.triton.arrays")
preprocessing = pytest.importorskip("xorcube.backends.triton.preprocessing")

IMAGES = np.random.default_rng(0).integers(256, size=(16, 4, 4), dtype=np.uint8)
TABLE = np.random.default_rng(1).normal(size=(16, 3))
LABELS = np.arange(16) % 2
WARPS = {"rotation": 30, "scale": 0.2, "shift": 1.5, "shear": 0.2, "elastic": 1.2}


@pytest.fixture
def arrays(device):
    return get_backend(device).arrays


@pytest.fixture(params=["resident", "streamed"])
def storage_mode(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(arrays_module, "get_tensor_byte_limit", lambda device: 0)


def draw_images(shape, dtype=np.float32):
    return np.random.default_rng(0).uniform(0, 255, shape).astype(dtype)


def make_cnn_model(**parameters):
    readout = xc.CNNClassifier([xc.Conv(2, "tanh")], epochs=2, validation_fraction=0.25)
    return xc.CubeClassifier(readout=readout, random_state=0, **parameters)


def make_augmented_model(device):
    augment = xc.Augment(**WARPS, pixel_noise=0.1, field_noise=0.1)
    return make_cnn_model(packer=xc.ImagePacker(2, "patches"), augment=augment, device=device)


def record_calls(owner, name):
    return patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


@pytest.mark.parametrize(
    ("shape", "dtype", "parameters"),
    [
        ((3, 9, 7), np.uint8, WARPS),
        ((2, 6, 11, 3), np.float32, WARPS | {"pixel_noise": 0.3}),
        ((2, 5, 6, 2), np.int64, {"pixel_noise": 0.3}),
        ((1, 1, 5), np.float64, {"elastic": 1}),
        ((2, 5, 1), np.float16, {"shift": 999_999.5}),
    ],
)
def test_augmentation_matches_cpu(shape, dtype, parameters, arrays, monkeypatch):
    monkeypatch.setattr("xorcube.preprocessing.images.augment._BATCH_VALUE_COUNT", 130)
    X = draw_images(shape, dtype)
    augment = xc.Augment(**parameters).fit(X)
    expected = augment._augment_images(X, np.random.default_rng(0))
    actual = augment._augment_images(arrays.upload_samples(X), np.random.default_rng(0))
    np.testing.assert_allclose(actual.numpy(force=True), expected, atol=1e-3, strict=True)


def test_integer_shift_is_exact_with_large_offset(arrays):
    X = 1e12 + IMAGES.astype(np.float64)
    augment = xc.Augment(shift=2).fit(X)
    images = arrays.upload_samples(X).transpose(1, 2)
    expected = augment._augment_images(X.swapaxes(1, 2), np.random.default_rng(0))
    actual = augment._augment_images(images, np.random.default_rng(0))
    np.testing.assert_array_equal(actual.numpy(force=True), expected)


def test_field_noise_matches_cpu(arrays):
    X = draw_images((5, 3, 7001))
    augment = xc.Augment(field_noise=0.5)
    fields = arrays.upload_samples(X)
    actual = augment._add_field_noise(fields, np.random.default_rng(0))
    expected = augment._add_field_noise(X.copy(), np.random.default_rng(0))
    np.testing.assert_allclose(actual.numpy(force=True), expected, atol=1e-4)
    np.testing.assert_array_equal(fields.numpy(force=True), draw_images(X.shape))


@pytest.mark.parametrize("layout", ["gray", "patches", "rows_center", "resize_gradient"])
@pytest.mark.parametrize(
    ("shape", "dtype"), [((3, 5, 6), np.uint8), ((2, 6, 5, 3), np.float32), ((1, 9), np.float64)]
)
def test_image_packing_matches_cpu(layout, shape, dtype, arrays):
    X = draw_images(shape, dtype)
    packer = xc.ImagePacker(layout=layout, padding=0.3).fit(X)
    actual = packer._transform_validated(arrays.upload_samples(X))
    np.testing.assert_array_equal(actual.numpy(force=True), packer.transform(X), strict=True)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_table_packing_matches_cpu(dtype, arrays):
    X = draw_images((70, 5), dtype)
    packer = xc.TablePacker(3, random_state=0).fit(X // 30 + 100)
    actual = packer._transform_validated(arrays.upload_samples(X))
    np.testing.assert_allclose(actual.numpy(force=True), packer.transform(X), 1e-6, strict=True)


def test_reservoir_pads_and_repeats_channels(device, arrays):
    X = draw_images((3, 2, 3))
    reservoir = xc.ReservoirEncoder(4, n_steps=2, random_state=0).fit(X)
    expected = reservoir.transform(X)
    reservoir.set_params(device=device)
    actual = reservoir._transform_validated(arrays.upload_samples(X))
    np.testing.assert_allclose(actual.numpy(force=True), expected, atol=1e-4)
    np.testing.assert_allclose(reservoir.transform(X), expected, atol=1e-4, strict=True)


def test_invalid_indices_raise(arrays):
    image_packer = xc.ImagePacker().fit(IMAGES)
    image_packer.addresses_[0] = 17
    with pytest.raises(ValueError, match="indices must be from -1 to 16"):
        image_packer._transform_validated(arrays.upload_samples(IMAGES))
    with pytest.raises(ValueError, match="indices must be from -1 to 2"):
        arrays.take_columns(arrays.upload_samples(TABLE), np.array([3]))


@pytest.mark.usefixtures("storage_mode")
def test_row_source_in_several_batches(arrays, monkeypatch):
    monkeypatch.setattr(arrays_module, "BATCH_VALUE_COUNT", 10)
    view = arrays.view_on_host(arrays.cache_rows(TABLE))
    indices = np.arange(16)[::-2].copy()
    np.testing.assert_array_equal(view[:], TABLE, strict=True)
    np.testing.assert_array_equal(view[3], TABLE[3])
    np.testing.assert_array_equal(arrays.take_rows(view, indices).numpy(force=True), TABLE[indices])


@pytest.mark.usefixtures("storage_mode")
def test_augmented_fit_trains_on_tensors(device):
    from xorcube.backends.triton.trainer import TritonTrainer

    expected = make_augmented_model("cpu").fit(IMAGES, LABELS).predict_proba(IMAGES)
    with record_calls(TritonTrainer, "train_chunk") as train_chunk:
        model = make_augmented_model(device).fit(IMAGES, LABELS)
    assert [type(call.args[1].fields) for call in train_chunk.call_args_list] == [torch.Tensor] * 2
    np.testing.assert_allclose(model.predict_proba(IMAGES), expected, atol=2e-3)


def test_augmented_checkpoint_resumes_exactly(device, tmp_path):
    model = make_augmented_model(device)
    expected = model.fit(IMAGES, LABELS).predict_proba(IMAGES)
    with interrupt_after(1), xc.checkpoint(tmp_path / "checkpoint"):
        model.fit(IMAGES, LABELS)
    with xc.checkpoint(tmp_path / "checkpoint"):
        np.testing.assert_array_equal(model.fit(IMAGES, LABELS).predict_proba(IMAGES), expected)


def test_validation_fields_are_uploaded_once(device):
    model = xc.CNNClassifier([xc.Conv(2)], epochs=2, validation_fraction=0.25, device=device)
    with record_calls(type(get_backend(device)), "to_device") as to_device:
        model.fit(TABLE, LABELS)
    assert {type(call.args[1]) for call in to_device.call_args_list} == {torch.Tensor}


@pytest.mark.usefixtures("storage_mode")
def test_ridge_accumulates_and_predicts_from_tensors(device, arrays):
    from xorcube.backends.torch import moments

    model = xc.CubeClassifier(reservoir=xc.ReservoirEncoder(3, n_steps=2), random_state=0)
    expected = model.fit(TABLE, LABELS).predict_proba(TABLE)
    with record_calls(moments, "_compute_batch_moments") as compute_moments:
        model.set_params(device=device).fit(TABLE, LABELS)
    assert isinstance(compute_moments.call_args.args[0][0], torch.Tensor)
    with record_calls(type(arrays), "multiply_rows") as multiply_rows:
        np.testing.assert_allclose(model.predict_proba(TABLE), expected, atol=1e-4)
    multiply_rows.assert_called_once()


@pytest.mark.parametrize(
    "parameters",
    [
        {"readout": xc.CNNRegressor([xc.Conv(2, "tanh")], epochs=1, refit_head=True)},
        {"readout": xc.LCNRegressor(depth=2, epochs=1), "augment": xc.Augment(field_noise=0.1)},
        {"readout": xc.RidgeReadout(1.0), "augment": xc.Augment(field_noise=0.1)},
        {"readout": xc.RidgeReadout(1.0, device="cpu")},
        {"readout": xc.RidgeReadout(1.0), "packer": StandardScaler()},
        {"readout": xc.RidgeReadout(1.0), "packer": "passthrough"},
    ],
    ids=["refit", "lcn", "augmented_ridge", "mixed_devices", "third_party", "passthrough"],
)
def test_regressor_matches_cpu(parameters, device):
    reservoir = xc.ReservoirEncoder(3, n_steps=2)
    model = xc.CubeRegressor(reservoir=reservoir, random_state=0, **parameters)
    expected = model.fit(TABLE, TABLE[:, 0]).predict(TABLE)
    actual = clone(model).set_params(device=device).fit(TABLE, TABLE[:, 0]).predict(TABLE)
    np.testing.assert_allclose(actual, expected, atol=0.02, strict=True)


def test_third_party_readout_receives_numpy_arrays(device):
    model = xc.CubeClassifier(
        packer=xc.ImagePacker(),
        reservoir="passthrough",
        readout=LogisticRegression(),
        augment=xc.Augment(shift=1),
        device=device,
    )
    with record_calls(LogisticRegression, "predict") as predict:
        model.fit(IMAGES, LABELS).predict(IMAGES)
    assert type(predict.call_args.args[1]) is np.ndarray


@pytest.mark.parametrize(
    ("shape", "dtype", "parameters"),
    [
        ((1, 1, 1, 1), np.uint8, WARPS),
        ((2, 300, 200, 3), np.float32, {"pixel_noise": 0.1}),
        ((2, 8, 8, 1), np.float64, {"shift": 1, "pixel_noise": 0.1}),
    ],
)
def test_kernels_compile(shape, dtype, parameters, compiled_kernels):
    X = draw_images(shape, dtype)
    images = torch.from_numpy(X)
    draw = xc.Augment(**parameters).fit(X)._draw_augmentation(shape, np.random.default_rng(0))
    preprocessing.augment_images(images, draw)
    preprocessing.pack_images(images, ImagePacking((0, 255), np.array([0, -1]), -1, None))
    preprocessing.scale_columns(images, ColumnScaler(np.zeros(shape[1:]), np.ones(shape[1:])))
    assert len(compiled_kernels) == 3
