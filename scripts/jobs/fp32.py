"""A vision transformer in plain fp32. Expect: no-tensor-cores."""

import timm
import torch
from common import trainer
from turns import MENDED, steps

step = trainer(timm.create_model("vit_large_patch16_224", depth=3), autocast=MENDED)
images = torch.randn(96, 3, 224, 224, device="cuda")
for _ in steps():
    step(images)
