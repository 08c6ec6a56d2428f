"""Keeps a tensor from every step. Expect: memory-growth."""

import torch
from common import matrix_step, steps

step, kept = matrix_step(), []
for _ in steps():
    step().item()
    kept.append(torch.zeros(2**21, device="cuda"))
