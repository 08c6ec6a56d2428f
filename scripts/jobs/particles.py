"""A simulation in bare tensor arithmetic, with no module and no torch frame. Expect: launch-bound."""

import torch
from turns import MENDED, steps


def advance(position: torch.Tensor, speed: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    for _ in range(100):
        speed = speed * 0.99 - position * 0.01  # the fault
        position = position + speed * 0.01  # the fault
    return position, speed


state = torch.randn(2, 100_000, 3, device="cuda")
if MENDED:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        state.copy_(torch.stack(advance(*state)))
    for _ in steps():
        graph.replay()
        torch.cuda.synchronize()
for _ in steps():
    state = advance(*state)
