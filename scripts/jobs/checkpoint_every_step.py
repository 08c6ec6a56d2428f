"""Saves after every step. Expect: io-bound."""

import tempfile

import torch
from common import mlp, steps

model = mlp(2048, 8)
optimizer = torch.optim.Adam(model.parameters())
with tempfile.NamedTemporaryFile() as checkpoint:
    for _ in steps():
        optimizer.zero_grad()
        model(torch.randn(256, 2048, device="cuda")).square().mean().backward()
        optimizer.step()
        torch.save(model.state_dict(), checkpoint.name)  # the fault
