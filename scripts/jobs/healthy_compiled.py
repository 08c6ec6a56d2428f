"""A compiled network. Expect: healthy."""

import torch
from common import mlp
from turns import steps

model = mlp(4096, 3).bfloat16()
compiled, optimizer = torch.compile(model), torch.optim.SGD(model.parameters(), 1e-3)
inputs = torch.randn(16384, 4096, device="cuda", dtype=torch.bfloat16)
for _ in steps():
    optimizer.zero_grad()
    compiled(inputs).square().mean().backward()
    optimizer.step()
