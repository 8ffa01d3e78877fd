"""The CNN's Triton kernels, their custom operators, and the modules that call them."""

import copy
import subprocess
import sys

import pytest
import torch
from torch.autograd import forward_ad

import xorcube as xc
from xorcube.backends.torch import operations
from xorcube.core.architecture import CNNArchitecture
from xorcube.torch import CNN, AntipodalPool, CubeConv

cnn = pytest.importorskip("xorcube.backends.triton.cnn")
launchers = pytest.importorskip("xorcube.backends.triton.cnn_launchers")
operators = pytest.importorskip("xorcube.backends.triton.cnn_operators")

# PyTorch's warnings about its own code.
pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning:torch",
    "ignore:`torch.jit.script` is not supported",
    "ignore:The .grad attribute of a Tensor that is not a leaf",
)
LAYERS = (xc.Conv(3, "tanh", normalize=True), xc.Pool(), xc.Conv(2, self_tap=False))


@pytest.fixture(autouse=True)
def set_seed():
    torch.manual_seed(0)


def make_random_tensor(shape, device, scale=1.0):
    """Return a non-contiguous leaf tensor."""
    return (scale * torch.randn(*shape, 2)).to(device)[..., 0].requires_grad_()


def assert_close(actual_tensors, expected_tensors):
    for actual, expected in zip(actual_tensors, expected_tensors, strict=True):
        tolerance = 2e-5 * max(expected.abs().max().item(), 1)
        torch.testing.assert_close(actual, expected, atol=tolerance, rtol=0, check_dtype=False)


def compute_outputs_and_gradients(function, tensors):
    outputs = function(*tensors)
    return [outputs, *torch.autograd.grad(outputs.sin().sum(), tensors)]


def assert_matches_float64(architecture, sample_count, device):
    shapes = [shape for pair in architecture.list_weight_shapes() for shape in pair]
    width = max(2**architecture.dim - 1, 2)
    tensors = [make_random_tensor((sample_count, architecture.channels, width), device, 2)]
    for shape in shapes:
        tensors.append(make_random_tensor(shape, device, torch.Size(shape[1:]).numel() ** -0.5))

    def compute_results(module, tensors):
        fields, *parameters = tensors
        weights = list(zip(parameters[::2], parameters[1::2], strict=True))
        with torch.no_grad():
            features = module.compute_cnn_features(architecture, weights, fields)
        scores = module.compute_cnn_scores(architecture, weights, fields)
        return [features, scores, *torch.autograd.grad(scores.sin().sum(), tensors)]

    expected = compute_results(operations, [tensor.double() for tensor in tensors])
    assert_close(compute_results(cnn, tensors), expected)


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("activation", ["none", "relu", "leaky_relu", "tanh", "rational_tanh"])
def test_activations_match_float64(tensor_device, activation, normalize):
    layers = (xc.Conv(3, activation.removeprefix("rational_"), normalize=normalize),)
    architecture = CNNArchitecture(layers, 3, 2, 2, activation == "rational_tanh")
    assert_matches_float64(architecture, 5, tensor_device)


@pytest.mark.parametrize(
    ("layers", "dim", "channel_count", "sample_count"),
    [
        pytest.param((), 2, 2, 3, id="head"),
        pytest.param((xc.Conv(1, "tanh", False), xc.Pool()), 1, 1, 1, id="smallest"),
        pytest.param((xc.Conv(67, normalize=True), xc.Pool("mean")), 5, 3, 2, id="many_outputs"),
        pytest.param((xc.Conv(2, "tanh"),), 3, 35, 3, id="many_inputs"),
        pytest.param(LAYERS, 6, 1, 5, id="row_splits"),
        pytest.param((xc.Pool(), xc.Pool("mean")), 11, 3, 1, id="pool_blocks"),
    ],
)
def test_shapes_match_float64(tensor_device, layers, dim, channel_count, sample_count):
    architecture = CNNArchitecture(layers, dim, channel_count, 2)
    assert_matches_float64(architecture, sample_count, tensor_device)


def test_empty_batch_has_zero_gradients(tensor_device):
    module = CNN(LAYERS, 3, 2).to(tensor_device)
    scores = module(torch.ones(0, 8, device=tensor_device))
    assert scores.shape == (0, 2)
    scores.sum().backward()
    assert not any(parameter.grad.any() for parameter in module.parameters())


def test_max_pool_tie_selects_lower_vertex(tensor_device):
    fields = torch.tensor([1.0, 2.0, 3.0, 1.0], device=tensor_device, requires_grad=True)
    AntipodalPool()(fields).sum().backward()
    assert fields.grad.tolist() == [1, 0, 1, 0]


def test_normalization_with_large_mean(tensor_device):
    fields = 1000 + torch.randn(2, 16, 3, device=tensor_device)
    gain = torch.ones(3, device=tensor_device)
    outputs, _ = operators.apply_normalization(fields, gain, 0 * gain, "none", 1e-5)
    expected = torch.nn.functional.group_norm(fields.double(), 1)
    torch.testing.assert_close(outputs.double(), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("activation", ["relu", "leaky_relu", "tanh", "rational_tanh"])
def test_activation_propagates_nan(tensor_device, activation):
    fields = torch.full((1, 2, 1), torch.nan, device=tensor_device)
    weight = torch.ones(1, 1, 2, device=tensor_device)
    assert operators.apply_convolution(fields, weight, weight[0, :, 0], activation).isnan().all()


@pytest.mark.parametrize(
    ("name", "weight_shapes", "options"),
    [
        ("apply_convolution", [(2, 3, 3), (2,)], ["tanh"]),
        ("apply_normalization", [(3,), (3,)], ["tanh", 1e-5]),
        ("apply_pool", [], ["max"]),
    ],
)
def test_operator_registration(tensor_device, name, weight_shapes, options):
    tensors = [make_random_tensor(shape, tensor_device) for shape in [(2, 4, 3), *weight_shapes]]
    torch.library.opcheck(getattr(operators, name), (*tensors, *options))


def test_module_calls_operators_and_compiles(tensor_device):
    graphs = []

    def record_graph(graph, example_inputs):
        graphs.append(graph)
        return graph

    module = CNN(LAYERS, 3, 2).to(tensor_device)
    fields = make_random_tensor((3, 7), tensor_device)
    expected = compute_outputs_and_gradients(copy.deepcopy(module).double(), [fields.double()])
    compiled_module = torch.compile(module, fullgraph=True, backend=record_graph)
    assert_close(compute_outputs_and_gradients(compiled_module, [fields]), expected)
    for name in "apply_convolution", "apply_normalization", "apply_pool":
        assert f"xorcube.{name}" in graphs[0].code


def test_module_supports_other_differentiation_modes(tensor_device):
    def compute_derivatives(module, fields):
        [gradient] = torch.autograd.grad(module(fields).sin().sum(), fields, create_graph=True)
        tensors = [fields, *module.parameters()]
        second_gradients = torch.autograd.grad(gradient.square().sum(), tensors)
        jacobians = torch.vmap(torch.func.jacrev(module))(fields[:, None])
        with forward_ad.dual_level():
            fields = fields.detach().contiguous()
            outputs = module(forward_ad.make_dual(fields, torch.ones_like(fields)))
            return [gradient, *second_gradients, jacobians, forward_ad.unpack_dual(outputs).tangent]

    module = CNN(LAYERS, 3, 2).to(tensor_device)
    fields = make_random_tensor((2, 8), tensor_device)
    expected = compute_derivatives(copy.deepcopy(module).double(), fields.double())
    assert_close(compute_derivatives(module, fields), expected)


def test_convolution_supports_autocast_and_inplace_activation(tensor_device):
    module = CubeConv(1, 2, 3).to(tensor_device)
    fields = make_random_tensor((2, 8), tensor_device)
    actual = compute_outputs_and_gradients(lambda x: module(x).relu_(), [fields])
    assert_close(actual, compute_outputs_and_gradients(lambda x: module(x).relu(), [fields]))
    with torch.autocast(tensor_device.type, torch.bfloat16):
        assert module(fields).dtype == torch.bfloat16


@pytest.mark.parametrize("shape", [(2, 3, 8), (2, 1, 3, 4), (0, 8), (2, 0, 8)])
def test_pool_module_accepts_leading_axes(tensor_device, shape):
    fields = torch.randn(shape, device=tensor_device)
    assert torch.equal(AntipodalPool()(fields), operations.pool_antipodes(fields, "max"))


@pytest.mark.slow
def test_modules_work_without_triton():
    code = (
        "import sys; sys.modules['triton'] = None; import torch, xorcube.torch; "
        "xorcube.torch.CubeConv(1, 2, 3)(torch.ones(1, 8))"
    )
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)


@pytest.mark.parametrize(
    ("shape", "output_count", "activation", "kind"),
    [((1, 2, 1), 1, "rational_tanh", "mean"), ((4096, 2**20, 64), 67, "tanh", "max")],
)
def test_kernels_compile(compiled_kernels, shape, output_count, activation, kind):
    fields = torch.empty(shape, device="meta")
    weight = fields.new_empty((output_count, shape[2], launchers.get_dim(fields) + 1))
    bias = fields.new_empty(output_count)
    outputs = launchers.apply_convolution(fields, weight, bias, activation)
    launchers.compute_convolution_gradients(fields, weight, outputs, outputs, activation, True)
    _, statistics = launchers.apply_normalization(outputs, bias, bias, activation, 1e-5)
    launchers.compute_normalization_gradients(
        outputs, bias, outputs, statistics, outputs, activation
    )
    launchers.compute_pool_gradient(fields, launchers.apply_pool(fields, kind), kind)
    assert len(compiled_kernels) == 7
