"""One rank waits for a file that never comes, and the other for that rank. Expect: rank-mismatch."""

import os
import time

import nccl
import torch
from common import mlp, trainer
from turns import steps


def train(rank: int) -> None:
    step = trainer(torch.nn.parallel.DistributedDataParallel(mlp(512, 4)))
    for number in steps():
        while rank == 1 and number == 12 and not os.path.exists("/never"):
            time.sleep(0.1)  # the fault
        step(torch.randn(4096, 512, device="cuda")).item()


if __name__ == "__main__":
    nccl.spawn(train)
