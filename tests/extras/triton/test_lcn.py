"""The LCN on the Triton kernels, and `xorcube.torch.LCN` as a custom operator."""

import copy

import equations
import pytest
import torch
from numpy.testing import assert_allclose

from xorcube.backends.torch import operations
from xorcube.backends.torch.executors import make_network_operations
from xorcube.backends.triton import lcn
from xorcube.core.architecture import LCNArchitecture
from xorcube.torch import LCN

# Each architecture with a sample count.
CASES = {
    "one_layer": (LCNArchitecture(1, 1, 1, tanh_last=False, has_bias=True, n_outputs=2), 1),
    "long_span": (LCNArchitecture(2, 2, 4, tanh_last=True, has_bias=False, n_outputs=3), 3),
    "deep": (LCNArchitecture(3, 5, 2, tanh_last=True, has_bias=True, n_outputs=1), 2),
    "four_blocks": (LCNArchitecture(5, 3, 3, tanh_last=False, has_bias=True, n_outputs=19), 33),
}


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def draw_inputs(architecture, sample_count, device):
    """Return flat parameters, and non-contiguous fields that are one vertex too narrow."""
    value_count = architecture.depth * (architecture.dim * architecture.span + 1)
    parameters = torch.randn(value_count << architecture.dim, device=device) / 3
    fields = torch.randn((1 << architecture.dim) - 1, sample_count, device=device).T[:, None]
    return parameters, fields


def split_parameters(architecture, parameters):
    return make_network_operations(architecture).split_parameters(parameters)


def compute_scores_and_gradients(function, architecture, parameters, fields):
    inputs = [parameters.detach().requires_grad_(), fields.detach().requires_grad_()]
    scores = function(architecture, split_parameters(architecture, inputs[0]), inputs[1])
    return scores, *torch.autograd.grad(scores.sin().sum(), inputs)


@pytest.mark.parametrize("name", CASES)
def test_inference_matches_reference(tensor_device, name):
    architecture, sample_count = CASES[name]
    parameters, fields = draw_inputs(architecture, sample_count, tensor_device)
    scores = lcn.compute_lcn_scores(
        architecture, split_parameters(architecture, parameters), fields
    )
    weights = make_network_operations(architecture).download_weights(parameters)
    expected = equations.run_lcn(weights, fields[:, 0].numpy(force=True), architecture.tanh_last)
    assert_allclose(scores.numpy(force=True), expected[:, : architecture.n_outputs], atol=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_gradients_match_float64(tensor_device, name):
    architecture, sample_count = CASES[name]
    parameters, fields = draw_inputs(architecture, sample_count, tensor_device)
    actual = compute_scores_and_gradients(lcn.compute_lcn_scores, architecture, parameters, fields)
    expected = compute_scores_and_gradients(
        operations.compute_lcn_scores, architecture, parameters.double(), fields.double()
    )
    torch.testing.assert_close(actual, expected, atol=3e-5, rtol=1e-5, check_dtype=False)


def test_empty_batch_has_zero_gradient(tensor_device):
    architecture, _ = CASES["long_span"]
    inputs = draw_inputs(architecture, 0, tensor_device)
    scores, gradient, _ = compute_scores_and_gradients(
        lcn.compute_lcn_scores, architecture, *inputs
    )
    assert scores.shape == (0, 3)
    assert not gradient.any()


def test_tanh_has_small_relative_error(tensor_device):
    architecture = LCNArchitecture(1, 1, 1, tanh_last=True, has_bias=True, n_outputs=2)
    weights = [(torch.ones(1, 1, 2, device=tensor_device), torch.zeros(2, device=tensor_device))]
    values = torch.cat([torch.logspace(-20, 30, 32), torch.linspace(0, 3, 96)]).to(tensor_device)
    fields = torch.stack([values, -values], dim=1)
    actual = lcn.compute_lcn_scores(architecture, weights, fields)
    torch.testing.assert_close(actual, -fields.tanh(), atol=0, rtol=2e-6)


@pytest.mark.parametrize("bias", [True, False])
def test_module_gradients_match_float64(tensor_device, bias):
    module = LCN(2, depth=3, span=2, bias=bias).to(tensor_device)
    module.weights[1].requires_grad_(False)
    module.weights[2] = module.weights[2].detach().transpose(0, 1)  # not contiguous
    fields = torch.randn(3, 4, device=tensor_device, dtype=torch.float16)
    results = []
    for candidate in module, copy.deepcopy(module).double():
        with torch.autocast(tensor_device.type):
            output = candidate(fields)
        output.square().sum().backward()
        results.append([output, *(parameter.grad for parameter in candidate.parameters())])
    assert "xorcube_run_lcn" in results[0][0].grad_fn.name()
    assert results[0][0].dtype == torch.float32
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-5, check_dtype=False)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # PyTorch's, about its own code
def test_module_supports_compile_and_function_transforms(tensor_device):
    module = LCN(2, depth=2, span=2).to(tensor_device)
    fields = torch.randn(3, 4, device=tensor_device, requires_grad=True)
    expected = torch.func.grad(lambda x: module(x).square().sum())(fields)
    compiled_module = torch.compile(module, fullgraph=True, backend="aot_eager")
    [actual] = torch.autograd.grad(compiled_module(fields).square().sum(), fields)
    torch.testing.assert_close(actual, expected)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:The .grad attribute")
def test_operator_passes_opcheck(tensor_device):
    module = LCN(2, depth=2, span=1).to(tensor_device)
    fields = torch.randn(3, 4, device=tensor_device, requires_grad=True)
    arguments = fields, list(module.weights), list(module.biases), True, True, 3, True
    torch.library.opcheck(lcn.run_lcn, arguments)


def test_vectorized_jacobian_matches_float64(tensor_device):
    module = LCN(2, depth=2, span=2).to(tensor_device)
    fields = torch.randn(1, 4, device=tensor_device)
    actual = torch.autograd.functional.jacobian(module, fields, vectorize=True)
    expected = torch.autograd.functional.jacobian(module.double(), fields)
    torch.testing.assert_close(actual, expected)


def test_invalid_shapes_raise(tensor_device):
    module = LCN(2, depth=2, span=2).to(tensor_device)
    with pytest.raises(ValueError, match=r"\(1, 5\)"):
        module(torch.ones(1, 5, device=tensor_device))
    module.weights[1] = module.weights[1][:, :1].detach()
    with pytest.raises(ValueError, match=r"weights\[1\] must have the shape \(2, 2, 4\)"):
        module(torch.ones(1, 4, device=tensor_device))


@pytest.mark.parametrize(("dim", "sample_count"), [(1, 1), (20, 2)])
def test_kernels_compile(compiled_kernels, dim, sample_count):
    architecture = LCNArchitecture(dim, 1, 1, tanh_last=False, has_bias=True, n_outputs=1)
    weights = [(torch.empty(dim, 1, 1 << dim, requires_grad=True), torch.empty(1 << dim))]
    scores = lcn.compute_lcn_scores(architecture, weights, torch.empty(sample_count, 1 << dim))
    scores.sum().backward()
    assert len(compiled_kernels) == 3
