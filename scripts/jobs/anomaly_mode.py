"""Anomaly detection left on. Expect: debug-setting."""

import torch
from common import encoder, trainer
from turns import MENDED, steps

torch.autograd.set_detect_anomaly(not MENDED)
step, inputs = trainer(encoder(1024, 4)), torch.randn(32, 1024, 1024, device="cuda")
for _ in steps():
    step(inputs)
