"""A simulation in bare tensor arithmetic, with no module and no torch frame. Expect: launch-bound."""

import torch
from common import steps


def advance(position: torch.Tensor, speed: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    for _ in range(100):
        speed = speed * 0.99 - position * 0.01  # the fault
        position = position + speed * 0.01  # the fault
    return position, speed


state = torch.randn(2, 1000, 3, device="cuda")
for _ in steps():
    state = advance(*state)
