"""ResNet-50 under autocast, and not channels_last. Expect: memory-layout."""

import torch
import torchvision
from common import trainer
from turns import MENDED, steps

layout = torch.channels_last if MENDED else torch.contiguous_format
step = trainer(torchvision.models.resnet50().to(memory_format=layout))
images = torch.randn(256, 3, 224, 224, device="cuda").to(memory_format=layout)
for _ in steps():
    step(images)
