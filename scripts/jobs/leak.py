"""A list keeps a view of a large output from every step. Expect: memory-growth."""

import torch
from common import matrix_step
from turns import steps

step, kept = matrix_step(), []
for _ in steps():
    outputs = torch.randn(2048, 1024, device="cuda") * step()  # the fault
    kept.append(outputs[0, :4])
