"""A deep, narrow model on a small batch. Expect: launch-bound."""

import torch
from common import mlp
from turns import MENDED, steps


def main(batch: int) -> None:
    model = mlp(256, 40)
    optimizer = torch.optim.SGD(model.parameters(), 1e-3)
    inputs = torch.randn(batch, 256, device="cuda")
    for _ in steps(size=batch):
        optimizer.zero_grad()
        loss = model(inputs).square().mean()  # the fault
        loss.backward()  # the fault
        optimizer.step()


main(4096 if MENDED else 256)
