"""Three workers decode JPEG files, in library code alone, and nearly keep up. Expect: input-bound."""

import os
import tempfile

import numpy as np
import torch
from common import matrix_step
from PIL import Image
from torch.utils.data import DataLoader, RandomSampler
from torchvision import datasets, transforms
from turns import MENDED, steps

folder = tempfile.mkdtemp()
os.mkdir(f"{folder}/noise")
Image.fromarray(np.random.randint(256, size=(768, 768, 3), dtype=np.uint8)).save(f"{folder}/noise/0.jpg")
images = datasets.ImageFolder(folder, transforms.Compose([transforms.CenterCrop(64), transforms.ToTensor()]))
sampler = RandomSampler(images, replacement=True, num_samples=10**8)
loader = DataLoader(images, 12, sampler=sampler, num_workers=10 if MENDED else 3, pin_memory=True)
step = matrix_step()
for _, (batch, _) in zip(steps(), loader, strict=False):
    batch.to(torch.device("cuda"), non_blocking=True)
    step()
