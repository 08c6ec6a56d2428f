"""What the example jobs share."""

import itertools
import time
from collections.abc import Callable, Iterator

import torch
from torch import nn


def steps(warm_up: int = 3) -> Iterator[int]:
    """Never ends. Prints `ready` after the warm-up, and then the rate every two seconds."""
    since, counted = time.monotonic(), 0
    for step in itertools.count():
        yield step
        counted += 1
        if step == warm_up or (step > warm_up and time.monotonic() - since > 2):
            print("ready" if step == warm_up else f"{counted / (time.monotonic() - since):.2f} steps/s", flush=True)
            since, counted = time.monotonic(), 0


def mlp(width: int, depth: int) -> nn.Module:
    return nn.Sequential(*(layer for _ in range(depth) for layer in (nn.Linear(width, width), nn.GELU()))).cuda()


def matrix_step(dtype: torch.dtype = torch.bfloat16, batch: int = 16384) -> Callable[[], torch.Tensor]:
    """One training step that fills a card."""
    model = mlp(4096, 6).to(dtype)
    optimizer = torch.optim.SGD(model.parameters(), 1e-3)
    inputs = torch.randn(batch, 4096, device="cuda", dtype=dtype)

    def step() -> torch.Tensor:
        optimizer.zero_grad()
        loss = model(inputs).square().mean()
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step
