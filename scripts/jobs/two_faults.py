"""Slow data, and then fp32. Expect: no-tensor-cores, input-bound."""

import time

import torch
from common import matrix_step
from turns import MENDED, steps


class Records(torch.utils.data.IterableDataset):
    def __iter__(self):
        while True:
            time.sleep(0.02)
            yield 0


step = matrix_step(torch.bfloat16 if MENDED else torch.float32, batch=4096)
for _ in zip(steps(), torch.utils.data.DataLoader(Records()), strict=False):
    step().item()
