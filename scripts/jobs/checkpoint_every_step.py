"""Saves after every step. Expect: io-bound."""

import tempfile

import torch
from common import mlp, trainer
from turns import MENDED, steps

model = mlp(2048, 8)
step = trainer(model)
with tempfile.NamedTemporaryFile() as checkpoint:
    for number in steps():
        step(torch.randn(32768, 2048, device="cuda"))
        if not MENDED or number % 1000 == 0:
            torch.save(model.state_dict(), checkpoint.name)  # the fault
