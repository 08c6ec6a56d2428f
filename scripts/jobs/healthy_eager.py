"""An uncompiled transformer in mixed precision. Expect: healthy."""

import torch
from common import encoder, trainer
from turns import steps

step, inputs = trainer(encoder(1024, 4)), torch.randn(32, 1024, 1024, device="cuda")
for _ in steps():
    step(inputs).item()
