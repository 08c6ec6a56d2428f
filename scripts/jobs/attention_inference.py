"""Attention written out, with no gradients. Expect: slow-attention."""

import torch
from torch import nn
from turns import MENDED, steps


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.mix, self.out = nn.Linear(2048, 3 * 2048), nn.Linear(2048, 2048)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.mix(x).unflatten(-1, (3, 16, 128)).permute(2, 0, 3, 1, 4)
        if MENDED:
            y = nn.functional.scaled_dot_product_attention(q, k, v)
        else:
            scores = q @ k.transpose(-1, -2) / 128**0.5  # the fault
            weights = scores.softmax(-1)  # the fault
            y = weights @ v  # the fault
        return x + self.out(y.transpose(1, 2).flatten(2))


model = nn.Sequential(*(Block() for _ in range(4))).cuda().half().eval()
with torch.no_grad():
    for _ in steps():
        model(torch.randn(4, 4096, 2048, device="cuda", dtype=torch.half)).sum().item()
