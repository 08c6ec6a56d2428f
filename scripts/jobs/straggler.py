"""Two ranks, of which one prepares its data slowly. Expect: slow-rank."""

import nccl
import torch
from common import mlp, trainer
from turns import MENDED, steps


def tokenize(length: int) -> int:
    return sum([n * n for n in range(length)])  # the fault


def train(rank: int) -> None:
    step = trainer(torch.nn.parallel.DistributedDataParallel(mlp(512, 4)))
    length = 10**6 if rank == 1 and not MENDED else 10
    for _ in steps():
        tokenize(length)
        step(torch.randn(65536, 512, device="cuda")).item()


if __name__ == "__main__":
    nccl.spawn(train)
