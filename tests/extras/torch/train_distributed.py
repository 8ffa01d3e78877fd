"""Train a stack of modules in one process, and in two that each take half of the samples."""

import sys
from pathlib import Path

import torch
from torch import distributed, nn

import xorcube as xc
from xorcube.torch import CNN, LCN, Reservoir


def train_network(wrap_module, rows):
    torch.manual_seed(0)
    X = torch.randn(16, 16)
    y = torch.arange(16) % 3
    layers = [xc.Conv(4, normalize=True), xc.Pool()]
    network = nn.Sequential(LCN(4, 3, 2), Reservoir(4), LCN(4, 2, bias=False), CNN(layers, 4, 3))
    wrapped = wrap_module(network)
    optimizer = torch.optim.SGD(network.parameters(), 0.1)
    for _ in range(5):
        optimizer.zero_grad()
        nn.functional.cross_entropy(wrapped(X[rows]), y[rows]).backward()
        optimizer.step()
    return network.state_dict()


def run_worker(rank, output_directory):
    store_url = (output_directory / "rendezvous").as_uri()
    distributed.init_process_group("gloo", store_url, world_size=2, rank=rank)
    state = train_network(nn.parallel.DistributedDataParallel, slice(rank, None, 2))
    torch.save(state, output_directory / f"rank_{rank}")
    distributed.destroy_process_group()


if __name__ == "__main__":
    output_directory = Path(sys.argv[1])
    torch.save(train_network(lambda module: module, slice(None)), output_directory / "single")
    torch.multiprocessing.spawn(run_worker, (output_directory,), nprocs=2)
