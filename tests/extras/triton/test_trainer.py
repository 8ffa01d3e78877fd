"""The loss and optimizer kernels, graph replay, out-of-memory errors, and the device benchmark."""

import gc
import importlib.util
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock, patch

import numpy as np
import pytest
import torch
from fitted_models import TABLE, VALUES
from numpy.testing import assert_allclose, assert_array_equal
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import xorcube as xc
from xorcube.backends.selection import get_backend
from xorcube.backends.torch import trainer as torch_trainer
from xorcube.backends.torch.executors import TorchNetworkExecutor
from xorcube.core.architecture import CNNArchitecture, LCNArchitecture
from xorcube.core.network import Network, OptimizerConfig, TrainingChunk

pytest.importorskip("triton")
from triton.runtime.interpreter import InterpretedFunction

from xorcube.backends.triton import graphs, trainer
from xorcube.backends.triton.training_step import TrainingStep

BATCH_SIZE = 3
HEAD_ONLY = CNNArchitecture((), dim=2, channels=1, n_outputs=3)
CNN = CNNArchitecture((xc.Conv(2, normalize=True), xc.Pool()), dim=2, channels=1, n_outputs=3)
LCN = LCNArchitecture(2, depth=2, span=2, tanh_last=False, has_bias=False, n_outputs=3)
OUT_OF_MEMORY_MESSAGE = (
    "CUDA out of memory. Tried to allocate 96.00 GiB. GPU 0 has a total capacity of 79.11 GiB of "
    "which 512.00 MiB is free. Including non-PyTorch memory, this process has 78.61 GiB in use."
)


class FakeGraph(TorchDispatchMode):
    """Records operators and kernel launches with their arguments, and repeats only those.

    As on a GPU, a capture modifies no tensor, and a replay does not run the step's Python code.
    """

    def __init__(self):
        super().__init__()
        self.calls = []
        self.is_inside_operator = False

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        assert function is not torch.ops.aten._local_scalar_dense.default, "synchronization"
        assert function is not torch.ops.aten.lift_fresh.default, "copy from the host"
        call = partial(function, *args, **kwargs or {})
        if function._schema.is_mutable:
            self.calls.append((call, []))
            return args[0]
        self.is_inside_operator = True
        outputs = call()
        self.is_inside_operator = False
        if not function.is_view:
            self.calls.append((call, tree_leaves(outputs)))
        return outputs

    @contextmanager
    def capture(self, stream, capture_error_mode):
        launch_kernel = InterpretedFunction.run

        def record_launch(*args, **kwargs):
            if not self.is_inside_operator:  # a custom operator is replayed as a whole
                self.calls.append((partial(launch_kernel, *args, **kwargs), []))

        assert capture_error_mode == "thread_local"
        assert not gc.isenabled()
        with patch.object(InterpretedFunction, "run", record_launch), self:
            yield

    @torch.no_grad()
    def replay(self):
        for call, buffers in self.calls:
            for buffer, output in zip(buffers, tree_leaves(call()), strict=False):
                if torch.is_tensor(buffer):
                    buffer.data.copy_(output)


@pytest.fixture
def fake_cuda(monkeypatch):
    cuda = Mock(CUDAGraph=Mock(side_effect=FakeGraph), graph=FakeGraph.capture, stream=nullcontext)
    monkeypatch.setattr(graphs, "cuda", cuda)
    monkeypatch.setattr(graphs, "supports_graphs", lambda device: True)
    return cuda


@pytest.fixture
def captured_graphs(device, request, monkeypatch):
    """List a spy for each graph, which is a real one on a GPU."""
    if device == "triton:cpu":
        request.getfixturevalue("fake_cuda")
    spies = []
    capture_graph = graphs.capture_graph

    def capture_with_spy(run_step, state):
        spies.append(Mock(wraps=capture_graph(run_step, state)))
        return spies[-1]

    monkeypatch.setattr(graphs, "capture_graph", capture_with_spy)
    monkeypatch.setattr(graphs, "_WARMUP_STEP_COUNT", 1)
    monkeypatch.setattr(trainer, "_MIN_CAPTURE_STEP_COUNT", 3)
    monkeypatch.setattr(trainer, "_MAX_WINDOW_BATCH_COUNT", 2)
    return spies


def create_trainer(device, architecture=HEAD_ONLY, optimizer="adam"):
    network = Network(architecture, architecture.draw_weights(np.random.default_rng(0)))
    config = OptimizerConfig(optimizer, weight_decay=0.5, label_smoothing=0.1)
    return get_backend(device).create_trainer(network, config, None, BATCH_SIZE, None)


def draw_chunk(sample_count, has_labels=False, width=4):
    rng = np.random.default_rng(sample_count)
    fields = rng.standard_normal((sample_count, 1, width), np.float32)
    targets = rng.standard_normal((sample_count, 3), np.float32)
    if has_labels:
        targets = targets.argmax(axis=1)
    sample_weight = rng.random(sample_count, np.float32)
    return TrainingChunk(fields, targets, sample_weight, rng.permutation(sample_count))


def train_chunks(network_trainer, chunks):
    """Return the losses, the weights and the moments after each chunk, as one array."""
    losses = []
    snapshots = []
    for chunk in chunks:
        learning_rates = np.geomspace(0.03, 0.01, -(-len(chunk.indices) // BATCH_SIZE))
        losses.append(network_trainer.train_chunk(chunk, np.float32(learning_rates)))
        snapshots.append((network_trainer.get_network(), network_trainer.get_optimizer_state()))
    # The snapshots are first read here, so a later step that modified one would be detected.
    weight_lists = [item for net, state in snapshots for item in (net.weights, *state.moments)]
    arrays = [array for weights in weight_lists for pair in weights for array in pair]
    return np.concatenate([losses, *arrays], axis=None)


def create_score_step(scores, targets, sample_weight, optimizer="sgd"):
    """Return a step whose parameters are `scores`, and whose first moments are the gradient."""
    operations = SimpleNamespace(
        split_parameters=lambda parameters: parameters.view(scores.shape),
        compute_scores=lambda weights, fields: weights,
        gradient_scale=2.0,
    )
    config = OptimizerConfig(optimizer, momentum=0, label_smoothing=0.1)
    sample_shapes = [(1,), tuple(targets.shape[1:])]
    decay_mask = torch.ones_like(scores).flatten()
    step = TrainingStep(operations, config, decay_mask, sample_shapes, 1, len(scores))
    step.load_window([scores[:, :1], targets, sample_weight], scores.new_ones(1, 3))
    for buffer in step.state:
        buffer.copy_(scores.flatten())
    return step


@pytest.mark.parametrize("shape", [(1, 1), (70, 10), (9, 17), (2, 1500)])
@pytest.mark.parametrize("has_labels", [False, True])
def test_loss_and_gradient(has_labels, shape, tensor_device):
    torch.manual_seed(0)
    scores = (3 * torch.randn(shape) - 200).to(tensor_device)  # exp(score) underflows
    sample_weight = torch.rand(shape[0]).to(tensor_device)
    reference_scores = scores.double().requires_grad_()
    if has_labels:
        targets = torch.randint(shape[1], shape[:1]).to(tensor_device)
        losses = functional.cross_entropy(
            reference_scores, targets, reduction="none", label_smoothing=0.1
        )
    else:
        targets = scores + torch.randn(shape).to(tensor_device)
        losses = (reference_scores - targets).square().mean(1)
    expected_loss = (sample_weight * losses).sum()
    [expected_gradient] = torch.autograd.grad(2 / shape[0] * expected_loss, reference_scores)

    step = create_score_step(scores, targets, sample_weight)
    step.run_step()
    assert step.sum_losses(1).item() == pytest.approx(expected_loss.item(), rel=1e-5)
    torch.testing.assert_close(
        step.state[1].view(shape), expected_gradient, rtol=1e-5, atol=1e-7, check_dtype=False
    )


@pytest.mark.parametrize(
    ("shape", "optimizer"), [((1, 1), "sgd"), ((64, 100), "adam"), ((3, 5000), "adam")]
)
def test_kernels_compile(shape, optimizer, compiled_kernels):
    scores = torch.zeros(shape)
    for targets in scores, scores[:, 0].long():
        create_score_step(scores, targets, scores[:, 0], optimizer).run_step()
    assert len(compiled_kernels) == 4


@pytest.mark.parametrize(
    ("architecture", "has_labels", "optimizer"), [(CNN, True, "adam"), (LCN, False, "sgd")]
)
def test_replay_matches_eager_steps(architecture, has_labels, optimizer, device, captured_graphs):
    # An eager chunk, two windows that end in a short batch, and a chunk of one sample.
    chunks = [draw_chunk(sample_count, has_labels) for sample_count in (2, 8, 1)]
    actual = train_chunks(create_trainer(device, architecture, optimizer), chunks)
    assert [graph.replay.call_count for graph in captured_graphs] == [4]
    with patch.object(graphs, "supports_graphs", return_value=False):
        eager = train_chunks(create_trainer(device, architecture, optimizer), chunks)
    assert_array_equal(actual, eager)
    expected = train_chunks(create_trainer("torch:cpu", architecture, optimizer), chunks)
    assert_allclose(actual, expected, atol=2e-5)


def test_new_sample_shape_is_captured_again(device, captured_graphs):
    chunks = [draw_chunk(7), draw_chunk(2, width=3), draw_chunk(1, has_labels=True, width=3)]
    actual = train_chunks(create_trainer(device), chunks)
    assert [graph.replay.call_count for graph in captured_graphs] == [3, 1, 1]
    assert_allclose(actual, train_chunks(create_trainer("torch:cpu"), chunks), atol=2e-5)


def test_short_partial_fits_do_not_capture(device, captured_graphs):
    model = xc.CNNRegressor([], batch_size=4, device=device)
    for _ in range(3):
        model.partial_fit(TABLE[:8], VALUES[:8])
    assert not captured_graphs


def test_trainer_is_freed_without_garbage_collection(device, captured_graphs):
    network_trainer = create_trainer(device)
    train_chunks(network_trainer, [draw_chunk(7)])
    reference = weakref.ref(network_trainer)
    del network_trainer
    assert reference() is None


def test_captures_in_threads_do_not_overlap(fake_cuda):
    barrier = threading.Barrier(2)

    def run_step():
        with pytest.raises(threading.BrokenBarrierError):
            barrier.wait(timeout=0.2)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(graphs.capture_graph, [run_step] * 2, [[], []]))
    assert fake_cuda.CUDAGraph.call_count == 2


@pytest.mark.parametrize("failing_call", [1, 4], ids=["warm-up", "capture"])
def test_interrupted_capture_restores_global_state(failing_call, fake_cuda):
    run_step = Mock(side_effect=[None] * (failing_call - 1) + [KeyboardInterrupt])
    with pytest.raises(KeyboardInterrupt):
        graphs.capture_graph(run_step, [])
    assert gc.isenabled()
    assert not graphs._CAPTURE_LOCK.locked()
    fake_cuda.current_stream().wait_stream.assert_called_once()


@pytest.mark.parametrize("step_seconds", [5e-5, 3e-3, 0.1])
def test_queued_duration_is_bounded(step_seconds, fake_cuda, monkeypatch):
    clock = SimpleNamespace(host_time=0.0, queue_end_time=0.0, wait_count=0)

    def wait_until(event_time):
        clock.host_time = max(clock.host_time, event_time)
        clock.wait_count += 1

    stream = SimpleNamespace(
        record_event=lambda: SimpleNamespace(synchronize=partial(wait_until, clock.queue_end_time))
    )
    fake_cuda.current_stream = lambda: stream
    monkeypatch.setattr(graphs, "time", SimpleNamespace(perf_counter=lambda: clock.host_time))
    limiter = graphs.QueueLimiter(None)
    for _ in range(10_000):
        clock.queue_end_time += step_seconds
        assert clock.queue_end_time - clock.host_time < 0.21
        limiter.record_step()
        assert clock.queue_end_time > clock.host_time  # the device is never idle
    assert clock.wait_count < 20 + clock.queue_end_time / 0.04


@pytest.mark.parametrize("is_plain", [False, True], ids=["triton", "torch"])
@pytest.mark.parametrize("is_resident", [False, True])
@pytest.mark.parametrize("is_tensor", [False, True])
def test_data_location(is_tensor, is_resident, is_plain, device, tensor_device, monkeypatch):
    device = f"torch:{tensor_device}" if is_plain else device
    chunk = draw_chunk(5)
    expected = train_chunks(create_trainer(device), [chunk] * 2)
    if is_tensor:
        chunk = chunk._replace(fields=torch.from_numpy(chunk.fields).to(tensor_device))
    if not is_resident:
        monkeypatch.setattr(torch_trainer, "get_tensor_byte_limit", lambda device: 0)
    monkeypatch.setattr(torch_trainer, "get_batch_value_count", lambda device: 1)
    with patch.object(torch_trainer, "upload_array", wraps=torch_trainer.upload_array) as upload:
        assert_array_equal(train_chunks(create_trainer(device), [chunk] * 2), expected)
    row_counts = [len(call.args[0]) for call in upload.call_args_list if call.args[0].ndim == 3]
    if is_tensor:
        assert not row_counts
    else:
        assert row_counts == ([5] if is_resident else [3, 2, 3, 2])


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("has_labels", [False, True])
def test_non_finite_loss_is_returned(has_labels, value, device):
    chunk = draw_chunk(2, has_labels)
    chunk.fields[0] = value
    with np.errstate(all="ignore"):  # the interpreter computes in NumPy
        assert not np.isfinite(train_chunks(create_trainer(device), [chunk])[0])


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_out_of_memory_leaves_model_unchanged(method, device):
    model = xc.CNNRegressor([], epochs=1, batch_size=60, device=device).partial_fit(TABLE, VALUES)
    expected = model.predict(TABLE)
    error = torch.OutOfMemoryError(OUT_OF_MEMORY_MESSAGE)
    with (
        patch.object(TrainingStep, "sum_losses", side_effect=error),  # after the updates
        pytest.raises(xc.TooLargeError, match=r"96\.00 GiB failed, with 512\.00 MiB of 79\.11 GiB"),
    ):
        getattr(model, method)(TABLE, VALUES)
    assert_array_equal(model.predict(TABLE), expected)
    assert len(model.history_) == 1
    assert model.optimizer_state_.step_count == 2


@pytest.mark.parametrize(
    ("message", "expected_type"),
    [
        (OUT_OF_MEMORY_MESSAGE, xc.TooLargeError),
        ("CUDA error: out of memory", xc.TooLargeError),
        ("Triton Error [CUDA]: out of memory", xc.TooLargeError),
        ("CUDA error: an illegal memory access was encountered", RuntimeError),
    ],
)
def test_device_error_in_predict(message, expected_type):
    model = xc.CNNRegressor([], epochs=1).fit(TABLE, VALUES).set_params(device="torch:cpu")
    with (
        patch.object(TorchNetworkExecutor, "compute_scores", side_effect=RuntimeError(message)),
        pytest.raises(expected_type),
    ):
        model.predict(TABLE)


def test_device_benchmark(device, capsys):
    if device != "triton:cpu":
        pytest.skip("On a GPU the benchmark takes minutes.")
    path = Path(__file__).parents[3] / "benchmarks/device.py"
    spec = importlib.util.spec_from_file_location("device_benchmark", path)
    script = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(script)
    exit_status = script.main(device)
    output = capsys.readouterr().out
    assert exit_status == 0, output
    assert output.count("passed") == len(script.CHECK_GROUPS)
    assert "| Samples per second | cpu | torch:cpu | triton:cpu |" in output
