"""`to_module` and `from_module`."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
from fitted_models import IMAGES, LABELS, TABLE, VALUES, get_fitted_model
from hcnw_files import LAYERS as IMPORTED_LAYERS
from hcnw_files import write_hcnw
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression

import xorcube as xc
from xorcube.export.operations import Linear
from xorcube.export.registry import list_operations
from xorcube.preprocessing.images.layouts import LAYOUTS
from xorcube.torch import from_module, to_module

SMALL_COMPONENTS = {"reservoir": xc.ReservoirEncoder(7), "readout": xc.RidgeReadout(1.0)}
TABLE_WITH_OUTLIERS = np.where(TABLE > 0.9999, 999, TABLE) + 1e9


def fit_classifier(X, y=LABELS, **components):
    return xc.CubeClassifier(random_state=0, **SMALL_COMPONENTS | components).fit(X, y)


def fit_regressor(X=TABLE, y=VALUES, **components):
    return xc.CubeRegressor(random_state=0, **SMALL_COMPONENTS | components).fit(X, y)


# Each case has a function that returns a fitted model, and input for that model.
CASES = {
    "TablePacker": (partial(get_fitted_model, "TablePacker"), TABLE),
    "ReservoirEncoder": (partial(get_fitted_model, "ReservoirEncoder"), TABLE),
    "CNNClassifier": (partial(get_fitted_model, "CNNClassifier"), TABLE),
    "CNNRegressor": (partial(get_fitted_model, "CNNRegressor"), TABLE),
    "LCNRegressor": (partial(get_fitted_model, "LCNRegressor"), TABLE),
    "RidgeReadout": (partial(xc.RidgeReadout().fit, TABLE, LABELS), TABLE),
    "images": (partial(get_fitted_model, "CubeClassifier"), IMAGES),
    "outliers": (partial(fit_classifier, TABLE_WITH_OUTLIERS), TABLE_WITH_OUTLIERS),
    "binary": (partial(fit_classifier, TABLE, LABELS == "NA"), TABLE),
    "regression": (fit_regressor, TABLE),
    "multioutput": (partial(fit_regressor, y=TABLE[:, :2]), TABLE),
    "extrapolation": (fit_regressor, 3 * TABLE),
    "color_reservoir": (partial(fit_classifier, IMAGES), IMAGES),
    "color_no_packer": (partial(fit_classifier, IMAGES, packer="passthrough"), IMAGES),
    "color_ridge": (partial(fit_classifier, IMAGES, reservoir="passthrough"), IMAGES),
    "color_lcn": (
        partial(fit_regressor, IMAGES, reservoir="passthrough", readout=xc.LCNRegressor(epochs=1)),
        IMAGES,
    ),
    "grayscale_defaults": (
        partial(fit_classifier, IMAGES[..., 0], reservoir=None, readout=None),
        IMAGES[..., 0],
    ),
    **{layout: (partial(xc.ImagePacker(6, layout).fit, IMAGES), IMAGES) for layout in LAYOUTS},
}


def assert_close(actual, expected, tolerance):
    np.testing.assert_allclose(actual.numpy(force=True), expected, atol=tolerance, rtol=tolerance)


def compute_model_outputs(model, X):
    method_names = "predict_proba", "predict", "transform"
    return next(getattr(model, name) for name in method_names if hasattr(model, name))(X)


def compute_module_outputs(module, model, X, torch_device="cpu"):
    outputs = module(torch.tensor(X, device=torch_device))
    return outputs.softmax(1) if hasattr(model, "classes_") else outputs


@pytest.mark.parametrize("name", CASES)
def test_conversion_round_trip(name, torch_device):
    fit_model, X = CASES[name]
    model = fit_model()
    expected = compute_model_outputs(model, X)
    module = to_module(model).to(torch_device)
    actual = compute_module_outputs(module, model, X, torch_device)
    assert actual.shape == expected.shape
    assert_close(actual, expected, 1e-4)
    np.testing.assert_array_equal(compute_model_outputs(from_module(module, model), X), expected)


@pytest.mark.parametrize("name", ["images", "LCNRegressor", "regression", "binary"])
def test_from_module_copies_trained_weights(name, tmp_path):
    fit_model, X = CASES[name]
    model = fit_model()
    original_outputs = compute_model_outputs(model, X)
    module = to_module(model)
    module(torch.tensor(X)).square().mean().backward()
    torch.optim.Adam(module.parameters(), 0.01).step()
    xc.save(from_module(module, model), tmp_path / "model")
    trained_outputs = compute_model_outputs(xc.load(tmp_path / "model"), X)
    assert_close(compute_module_outputs(module, model, X), trained_outputs, 1e-3)
    assert not np.allclose(trained_outputs, original_outputs)
    np.testing.assert_array_equal(compute_model_outputs(model, X), original_outputs)


def test_from_module_drops_optimizer_state():
    model = xc.LCNRegressor(depth=2, random_state=0).partial_fit(TABLE, VALUES)
    result = from_module(to_module(model), model)
    assert result.optimizer_state_ is None
    assert result.partial_fit(TABLE, VALUES).optimizer_state_.step_count == 2
    assert model.optimizer_state_ is not None


def test_from_module_drops_ridge_sums():
    model = xc.RidgeReadout().fit(TABLE, VALUES)
    with pytest.raises(ValueError, match="sums_"):
        from_module(to_module(model), model).partial_fit(TABLE, VALUES)
    assert hasattr(model, "sums_")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", ["regression", "LCNRegressor", "CNNRegressor"])
def test_from_module_accepts_other_dtype(name, dtype):
    fit_model, X = CASES[name]
    model = fit_model()
    result = from_module(to_module(model).to(dtype), model)
    np.testing.assert_allclose(result.predict(X), model.predict(X), atol=1e-4)


def test_from_module_rejects_module_of_other_model():
    model = fit_regressor()
    other_seed = copy.deepcopy(model).set_params(random_state=1).fit(TABLE, VALUES)
    other_leak_rate = fit_regressor(reservoir=xc.ReservoirEncoder(7, leak_rate=0.9))
    for other_model in other_seed, other_leak_rate, get_fitted_model("CNNRegressor"):
        with pytest.raises(ValueError, match="layers or buffers of module differ"):
            from_module(to_module(other_model), model)


def test_from_module_rejects_non_finite_parameters():
    model = fit_regressor()
    module = to_module(model)
    next(module.parameters()).data[0] = torch.nan
    with pytest.raises(ValueError, match="weight' of module is not finite"):
        from_module(module, model)


def test_module_rejects_invalid_input():
    module = to_module(fit_regressor())
    with pytest.raises(ValueError, match=r"samples of shape \(5,\)"):
        module(torch.ones(3, 1))
    with pytest.raises(TypeError, match="must be a tensor, not ndarray"):
        module(TABLE)


def test_converted_state_dict_keys_are_stable():
    expected_keys = """1.low 1.high 1.slope 1.least 1.most 1.inner.0.mean 1.inner.0.gain
        1.inner.1.places 1.inner.2.mean 1.inner.2.gain 1.inner.3.places 1.inner.4.recurrent
        1.inner.4.input 1.inner.4.bias 1.inner.4.start 1.inner.5.weight 1.inner.5.bias
        1.scaler.mean 1.scaler.gain"""
    assert list(to_module(fit_regressor()).state_dict()) == expected_keys.split()
    keys = to_module(xc.ImagePacker(6, "resize").fit(IMAGES)).state_dict()
    assert list(keys) == ["1.pixel_range", "1.addresses", "1.down", "1.across"]


def test_to_module_imported_network(tmp_path):
    path, compute_reference = write_hcnw(tmp_path, IMPORTED_LAYERS)
    X = torch.rand(3, 2, 32)
    assert_close(to_module(xc.load(path))(X), compute_reference(X.numpy()), 1e-5)


def test_to_module_unsupported_estimator_raises():
    model = fit_classifier(TABLE, readout=LogisticRegression(), reservoir="passthrough")
    for estimator in model, model.readout_:
        with pytest.raises(ValueError, match="LogisticRegression cannot be exported"):
            to_module(estimator)
    with pytest.raises(NotFittedError):
        to_module(xc.CubeClassifier())


def test_to_module_registered_readout():
    class CustomReadout(LinearRegression):
        pass

    @list_operations.register
    def list_custom_operations(readout: CustomReadout):
        return [Linear(readout.coef_, np.asarray(readout.intercept_))]

    model = fit_regressor(readout=CustomReadout(), reservoir="passthrough")
    module = to_module(model)
    assert_close(module(torch.tensor(TABLE)), model.predict(TABLE), 1e-5)
    with pytest.raises(ValueError, match="CustomReadout cannot load weights"):
        from_module(module, model)
