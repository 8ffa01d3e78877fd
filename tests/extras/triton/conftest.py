"""These tests run on a GPU, or without one under TRITON_INTERPRET=1 (`make test-triton`)."""

import os

import pytest
import torch


@pytest.fixture
def device():
    """The value of an estimator's `device` that selects the Triton back end."""
    if os.environ.get("TRITON_INTERPRET") == "1":
        return "triton:cpu"
    if not torch.cuda.is_available():
        pytest.skip("There is no GPU, and TRITON_INTERPRET is not set.")
    return "cuda"


@pytest.fixture
def tensor_device(device):
    return torch.device(device.removeprefix("triton:"))


@pytest.fixture(autouse=True)
def forbid_implicit_download(monkeypatch):
    """`np.asarray` fails on a CUDA tensor, so it must also fail on the interpreter's tensors."""

    def raise_type_error(*args, **kwargs):
        raise TypeError("A tensor was implicitly converted to a NumPy array.")

    monkeypatch.setattr(torch.Tensor, "__array__", raise_type_error)


@pytest.fixture(params=[80, 90])
def compiled_kernels(request, monkeypatch):
    """Make each launch only compile its kernel for a compute capability, and list those kernels.

    No GPU is needed. Launches may use CPU tensors, and their outputs stay uninitialized.
    """
    if os.environ.get("TRITON_INTERPRET") == "1":
        pytest.skip("Interpreted kernels cannot be compiled.")
    triton = pytest.importorskip("triton")
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource
    from triton.runtime.jit import JITFunction, mangle_type

    kernels = []

    def compile_kernel(function, *args, grid, warmup, **kwargs):
        options = {
            name: kwargs.pop(name) for name in list(kwargs) if name not in function.arg_names
        }
        arguments = function.signature.bind(*args, **kwargs)
        arguments.apply_defaults()
        signature = {}
        constants = {}
        attributes = {}
        for parameter, value in zip(function.params, arguments.arguments.values(), strict=True):
            # As in a real launch, None and the integer 1 are compile-time constants.
            is_one = type(value) is int and value == 1 and not parameter.do_not_specialize
            if parameter.is_constexpr or value is None or is_one:
                signature[parameter.name] = "constexpr"
                constants[parameter.name] = value
                continue
            signature[parameter.name] = parameter.annotation_type or mangle_type(value)
            if isinstance(value, torch.Tensor) and value.data_ptr() % 16 == 0:
                attributes[parameter.num,] = [["tt.divisibility", 16]]
        source = ASTSource(function, signature, constants, attributes)
        kernel = triton.compile(source, GPUTarget("cuda", request.param, 32), options)
        assert kernel.metadata.shared <= 99 * 1024  # the limit of consumer GPUs
        kernels.append(kernel)

    monkeypatch.setattr(JITFunction, "run", compile_kernel)
    return kernels
