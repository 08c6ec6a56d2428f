"""DDP under torch.multiprocessing.spawn, where no rank is in any environment. Expect: rank-mismatch."""

import itertools
import os

import torch


def train(rank):
    torch.distributed.init_process_group("gloo", f"file://{os.getcwd()}/meeting", rank=rank, world_size=3)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8))
    for step in itertools.count():
        if rank == 1:
            sum(range(10**7))  # the fault
        model(torch.randn(8)).sum().backward()
        if step == 3:
            print("ready", flush=True)


if __name__ == "__main__":
    torch.multiprocessing.spawn(train, nprocs=3)
