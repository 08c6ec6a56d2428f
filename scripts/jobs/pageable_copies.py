"""Large batches are copied from pageable memory. Expect: copy-bound."""

import torch
from common import matrix_step
from turns import MENDED, steps

step, batch = matrix_step(), torch.randn(48, 2**20)
if MENDED:
    batch = batch.pin_memory()
for _ in steps():
    on_gpu = batch.to("cuda", non_blocking=True)  # the fault
    step()
