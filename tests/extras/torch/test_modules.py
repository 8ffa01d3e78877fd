"""The public modules of `xorcube.torch`."""

import subprocess
import sys
from pathlib import Path

import equations
import numpy as np
import pytest
import torch
from fitted_models import IMAGES, get_fitted_model
from hypothesis import given
from hypothesis import strategies as st
from torch.func import functional_call

import xorcube as xc
from xorcube.torch import CNN, LCN, AntipodalPool, CubeConv, Reservoir, to_module

ACTIVATIONS = st.sampled_from(["relu", "leaky_relu", "tanh", None])
CONVS = st.builds(xc.Conv, st.integers(1, 5), ACTIVATIONS, st.booleans(), st.booleans())
POOLS = st.builds(xc.Pool, st.sampled_from(["max", "mean"]))
LAYERS = [xc.Conv(3, "tanh", normalize=True), xc.Pool(), xc.Conv(2, self_tap=False)]
MODULE_FACTORIES = {
    "conv": lambda: CubeConv(1, 3, dim=4),
    "pool": AntipodalPool,
    "cnn": lambda: CNN(LAYERS, dim=4, n_outputs=3),
    "lcn": lambda: LCN(4, depth=3, span=2),
    "reservoir": lambda: Reservoir(4, n_steps=3),
}


def assert_close(actual, expected):
    np.testing.assert_allclose(actual.detach(), expected, atol=1e-9, rtol=1e-9)


def perturb_parameters(module):
    """Return `module` in float64, with biases and gains that differ from their initial values."""
    for parameter in module.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return module.double()


def get_weights(module):
    return module._export_operation().network.weights


@given(st.lists(CONVS | POOLS, max_size=3), st.integers(4, 6), st.integers(1, 3), st.integers(0, 9))
def test_cnn_matches_reference(layers, dim, channels, padding):
    module = perturb_parameters(CNN(layers, dim, 3, channels))
    X = torch.randn(4, channels, 2**dim - padding)
    expected = equations.compute_cnn_scores(layers, get_weights(module), X.numpy(), dim)
    assert_close(module(X), expected)


@given(st.integers(2, 5), st.integers(1, 5), st.integers(1, 4), st.booleans(), st.booleans())
def test_lcn_matches_reference(dim, depth, span, tanh_last, bias):
    module = perturb_parameters(LCN(dim, depth, span, tanh_last=tanh_last, bias=bias))
    X = torch.randn(3, 2**dim)
    assert_close(module(X), equations.run_lcn(get_weights(module), X.numpy(), tanh_last))


@given(st.integers(2, 6), st.integers(1, 9), st.integers(1, 4))
def test_reservoir_matches_reference_with_encoder_weights(dim, n_steps, depth):
    n_slices = 1 << (depth.bit_length() - 1)
    settings = {"n_steps": n_steps, "history_depth": depth, "n_slices": n_slices, "random_state": 3}
    X = torch.randn(3, 2**dim - 1)
    weights = xc.ReservoirEncoder(dim, **settings).fit(X.numpy()).weights_
    expected = equations.run_episodes(weights, X.numpy(), 0.5, n_steps, n_slices)
    assert_close(Reservoir(dim, **settings).double()(X), expected)


@pytest.mark.parametrize("name", MODULE_FACTORIES)
def test_gradients_match_finite_differences(name):
    module = perturb_parameters(MODULE_FACTORIES[name]())
    parameters = dict(module.named_parameters())

    def call_module(X, *values):
        return functional_call(module, dict(zip(parameters, values, strict=True)), X)

    X = torch.randn(2, 16, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(call_module, (X, *parameters.values()))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # PyTorch's, about its own code
@pytest.mark.parametrize("name", ["cnn", "lcn", "reservoir", "model"])
def test_compile_without_graph_breaks(name):
    if name == "model":
        module = to_module(get_fitted_model("CubeClassifier"))
        X = torch.tensor(IMAGES[:5])
    else:
        module = MODULE_FACTORIES[name]()
        X = torch.randn(5, 16)
    results = []
    for function in module, torch.compile(module, fullgraph=True):
        outputs = function(X.requires_grad_())
        results.append([outputs, *torch.autograd.grad(outputs.square().sum(), X)])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


def test_distributed_training_matches_single_process(tmp_path):
    script = Path(__file__).with_name("train_distributed.py")
    subprocess.run([sys.executable, script, tmp_path], check=True, timeout=300)
    state = torch.load(tmp_path / "rank_0")
    torch.testing.assert_close(state, torch.load(tmp_path / "rank_1"), atol=0, rtol=0)
    torch.testing.assert_close(state, torch.load(tmp_path / "single"), atol=1e-5, rtol=1e-4)


def test_default_random_state_follows_manual_seed():
    first = LCN(3)
    second = LCN(3)
    torch.manual_seed(0)
    assert torch.equal(LCN(3).weights[0], first.weights[0])
    assert not torch.equal(first.weights[0], second.weights[0])


@pytest.mark.parametrize("name", MODULE_FACTORIES)
def test_invalid_field_width_raises(name):
    with pytest.raises(ValueError, match="17"):
        MODULE_FACTORIES[name]()(torch.ones(2, 17))


@pytest.mark.parametrize(
    ("name", "expected_keys"),
    [
        ("conv", "weight bias"),
        (
            "cnn",
            "body.0.weight body.0.bias body.1.weight body.1.bias body.4.weight body.4.bias "
            "head.weight head.bias",
        ),
        ("lcn", "weights.0 weights.1 weights.2 biases.0 biases.1 biases.2"),
        ("reservoir", "recurrent input bias start"),
    ],
    ids=["conv", "cnn", "lcn", "reservoir"],
)
def test_state_dict_keys_are_stable(name, expected_keys):
    assert list(MODULE_FACTORIES[name]().state_dict()) == expected_keys.split()
