"""The hypercube operations as PyTorch modules. This package requires the extra `torch`."""

from xorcube.torch.cnn import CNN, AntipodalPool, CubeConv
from xorcube.torch.conversion import from_module, to_module
from xorcube.torch.lcn import LCN
from xorcube.torch.reservoir import Reservoir
from xorcube.torch.stream_reservoir import StreamReservoir

__all__ = [
    "CNN",
    "LCN",
    "AntipodalPool",
    "CubeConv",
    "Reservoir",
    "StreamReservoir",
    "from_module",
    "to_module",
]
