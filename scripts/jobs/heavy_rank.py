"""Two ranks, of which one has six times the batch. Expect: slow-rank."""

import nccl
import torch
from common import mlp, trainer
from turns import MENDED, steps


def train(rank: int) -> None:
    step = trainer(torch.nn.parallel.DistributedDataParallel(mlp(512, 4)))
    batch = 2**16 * (7 if MENDED else 2 + 10 * rank) // 2
    for _ in steps():
        step(torch.randn(batch, 512, device="cuda")).item()


if __name__ == "__main__":
    nccl.spawn(train)
