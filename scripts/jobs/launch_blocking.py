"""CUDA_LAUNCH_BLOCKING left on. Expect: debug-setting."""

import os

os.environ["CUDA_LAUNCH_BLOCKING"] = "0" if os.environ.get("MENDED") == "1" else "1"

import torch
from common import encoder, trainer
from turns import steps

step, inputs = trainer(encoder(1024, 4)), torch.randn(16, 1024, 1024, device="cuda")
for _ in steps():
    step(inputs)
