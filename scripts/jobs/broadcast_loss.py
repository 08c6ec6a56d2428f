"""One broadcast expression in the loss. Expect: bandwidth-bound."""

import torch
from common import mlp
from turns import MENDED, steps

model, centres = mlp(4096, 3).bfloat16(), torch.randn(192, 256, device="cuda")
optimizer = torch.optim.SGD(model.parameters(), 1e-3)
inputs = torch.randn(8192, 4096, device="cuda", dtype=torch.bfloat16)
for _ in steps():
    outputs = model(inputs)[:, :256].float()
    if MENDED:
        distances = torch.cdist(outputs, centres).square()
    else:
        distances = (outputs[:, None] - centres[None]).square().sum(-1)  # the fault
    distances.min(1).values.mean().backward()
    optimizer.step()
    optimizer.zero_grad()
