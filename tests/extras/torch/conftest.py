import pytest
import torch


@pytest.fixture(params=["torch:cpu", "cuda"] if torch.cuda.is_available() else ["torch:cpu"])
def device(request):
    """The name of a device for xorcube's estimators."""
    return request.param


@pytest.fixture
def torch_device(device):
    return torch.device(device.removeprefix("torch:"))


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)
