"""Averages each class's features by a boolean mask, which waits for the GPU each time. Expect: sync-bound."""

import torch
from common import matrix_step
from turns import MENDED, steps

step = matrix_step(batch=8192)
features, labels = torch.randn(8192, 256, device="cuda"), torch.randint(200, (8192,), device="cuda")
for _ in steps():
    step()
    if MENDED:
        sums = torch.zeros(200, 256, device="cuda").index_add_(0, labels, features)
        continue
    sums = []
    for label in range(200):
        chosen = labels == label
        members = features[chosen]  # the fault
        sums.append(members.sum(0))
