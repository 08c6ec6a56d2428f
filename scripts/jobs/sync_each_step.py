"""Fetches the loss in the middle of each step, so that launching and computing take turns. Expect: sync-bound."""

import torch
from common import matrix_step, mlp, trainer
from turns import MENDED, steps

large, small, inputs = matrix_step(), trainer(mlp(64, 30)), torch.randn(8, 64, device="cuda")
total = 0
for _ in steps():
    loss = large()
    if MENDED:
        total += loss
    else:
        total += float(loss)  # the fault
    small(inputs)
