"""Episodes on the Triton kernels, and `xorcube.torch.Reservoir` as a custom operator."""

import copy

import equations
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from xorcube.backends.triton import episodes
from xorcube.core.episodes import EpisodeParameters, EpisodeWeights
from xorcube.torch import Reservoir

LEAK_RATE = 0.7


@pytest.fixture(params=["registers", "stepwise"])
def select_kernel(request, monkeypatch):
    monkeypatch.setattr(episodes, "_fits_in_registers", lambda *_: request.param == "registers")


def draw_uniform(limit, *shape):
    return np.random.default_rng().uniform(-limit, limit, shape).astype(np.float32)


def draw_parameters(dim, depth, n_steps, n_slices):
    weights = EpisodeWeights(
        recurrent=draw_uniform((dim * depth) ** -0.5, depth, dim, 1 << dim),
        input=draw_uniform(0.5, dim, 1 << dim),
        bias=draw_uniform(1, 1 << dim),
        start=draw_uniform(0.5, depth, 1 << dim),
    )
    return EpisodeParameters(weights, LEAK_RATE, n_steps, n_slices)


def run_episodes(parameters, fields, device):
    executor = episodes.create_executor(device, parameters)
    return executor.run_episodes(torch.from_numpy(fields).to(device), None).numpy(force=True)


def assert_matches_reference(parameters, fields, device):
    expected = equations.run_episodes(
        parameters.weights, fields, LEAK_RATE, parameters.n_steps, parameters.n_slices
    )
    assert_allclose(run_episodes(parameters, fields, device), expected, atol=1e-5)


@pytest.mark.usefixtures("select_kernel")
@pytest.mark.parametrize(
    ("dim", "depth", "n_steps", "n_slices", "sample_count", "width"),
    [(1, 1, 3, 1, 1, 2), (2, 3, 7, 2, 3, 3), (3, 4, 1, 4, 2, 8), (5, 2, 3, 2, 2, 17)],
)
def test_episodes_match_reference(
    tensor_device, dim, depth, n_steps, n_slices, sample_count, width
):
    fields = draw_uniform(1, width, sample_count).T  # not contiguous
    assert_matches_reference(draw_parameters(dim, depth, n_steps, n_slices), fields, tensor_device)


@pytest.mark.parametrize(("dim", "depth"), [(10, 4), (5, 9)])
def test_selected_kernel_matches_reference(tensor_device, dim, depth):
    parameters = draw_parameters(dim, depth, 2, 2)
    assert_matches_reference(parameters, draw_uniform(1, 33 if dim == 5 else 1, 30), tensor_device)


@pytest.mark.usefixtures("select_kernel")
def test_result_does_not_depend_on_batches(tensor_device, monkeypatch):
    parameters = draw_parameters(2, 2, 2, 2)
    fields = draw_uniform(1, 7, 4)
    expected = run_episodes(parameters, fields, tensor_device)
    monkeypatch.setattr(episodes, "get_batch_value_count", lambda device: 60)  # 3 samples
    monkeypatch.setattr(episodes, "_MAX_PROGRAM_COUNT", 2)
    assert_allclose(run_episodes(parameters, fields, tensor_device), expected, atol=1e-6)


def test_empty_batch(tensor_device):
    fields = torch.ones(0, 8, device=tensor_device, requires_grad=True)
    output = Reservoir(3, n_slices=2, device=tensor_device)(fields)
    output.sum().backward()
    assert output.shape == (0, 16)
    assert fields.grad.shape == (0, 8)


def test_module_gradients_match_float64(tensor_device):
    module = Reservoir(3, n_steps=3, n_slices=2, random_state=0).to(tensor_device)
    fields = torch.tensor(draw_uniform(1, 2, 7), device=tensor_device, requires_grad=True)
    results = []
    for candidate in module, copy.deepcopy(module).double():
        candidate.input.requires_grad_()
        output = candidate(fields)
        results.append(
            [output, *torch.autograd.grad(output.square().sum(), [fields, candidate.input])]
        )
    assert "xorcube_run_episodes" in results[0][0].grad_fn.name()
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-5, check_dtype=False)


def test_backward_pass_runs_input_hooks_once(tensor_device):
    fields = torch.ones(1, 4, device=tensor_device, requires_grad=True)
    gradients = []
    fields.register_hook(gradients.append)
    weights = list(Reservoir(2, device=tensor_device).buffers())
    episodes.run_episodes_operator(weights, fields, LEAK_RATE, 1, 1).sum().backward()
    assert len(gradients) == 1


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # PyTorch's, about its own code
def test_module_supports_compile_and_function_transforms(tensor_device):
    module = Reservoir(2, n_steps=2, random_state=0, device=tensor_device)
    fields = torch.tensor(draw_uniform(1, 2, 4), device=tensor_device, requires_grad=True)
    expected = torch.func.grad(lambda x: module(x).square().sum())(fields)
    compiled_module = torch.compile(module, fullgraph=True, backend="aot_eager")
    [actual] = torch.autograd.grad(compiled_module(fields).square().sum(), fields)
    torch.testing.assert_close(actual, expected)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:The .grad attribute")
def test_operator_passes_opcheck(tensor_device):
    weights = list(Reservoir(2, random_state=0, device=tensor_device).buffers())
    fields = torch.tensor(draw_uniform(1, 2, 4), device=tensor_device, requires_grad=True)
    torch.library.opcheck(episodes.run_episodes_operator, (weights, fields, LEAK_RATE, 2, 2))


def test_invalid_shapes_raise(tensor_device):
    module = Reservoir(2, device=tensor_device)
    with pytest.raises(ValueError, match=r"\(1, 5\)"):
        module(torch.ones(1, 5, device=tensor_device))
    module.bias = module.bias[:3]
    with pytest.raises(ValueError, match=r"bias must have the shape \(4,\)"):
        module(torch.ones(1, 4, device=tensor_device))


@pytest.mark.parametrize(
    ("dim", "depth", "sample_count", "launch_count"), [(1, 1, 1, 2), (10, 4, 32, 2), (20, 1, 1, 1)]
)
def test_kernels_compile(compiled_kernels, dim, depth, sample_count, launch_count):
    shapes = [(depth, dim, 1 << dim), (dim, 1 << dim), (1 << dim,), (depth, 1 << dim)]
    executor = episodes.TritonEpisodeExecutor(list(map(torch.empty, shapes)), LEAK_RATE, 1, 1)
    executor.run_episodes(torch.empty(sample_count, 1 << dim), None)
    assert len(compiled_kernels) == launch_count
