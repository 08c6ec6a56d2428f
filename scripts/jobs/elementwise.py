"""Unfused arithmetic on a large tensor. Expect: bandwidth-bound."""

import torch
from common import steps

state = torch.randn(2**28, device="cuda")
for _ in steps():
    state = (state * 0.5 + 1).tanh() - 0.1  # the fault
