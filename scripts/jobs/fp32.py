"""Trains in plain fp32. Expect: no-tensor-cores. With the argument `mended`, it allows TF32."""

import sys

import torch
from common import matrix_step, steps

if sys.argv[1:] == ["mended"]:
    torch.set_float32_matmul_precision("high")
step = matrix_step(torch.float32, batch=4096)
for _ in steps():
    step().item()
