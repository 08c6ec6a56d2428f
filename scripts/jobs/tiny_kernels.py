"""A deep, narrow model on a small batch. Expect: launch-bound. The argument is the batch size (default 8)."""

import sys

import torch
from common import mlp, steps


def main(batch: int) -> None:
    model = mlp(64, 40)
    optimizer = torch.optim.SGD(model.parameters(), 1e-3)
    inputs = torch.randn(batch, 64, device="cuda")
    for _ in steps():
        optimizer.zero_grad()
        loss = model(inputs).square().mean()  # the fault
        loss.backward()  # the fault
        optimizer.step()


main(int(sys.argv[1]) if sys.argv[1:] else 8)
