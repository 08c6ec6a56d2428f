"""Decodes images in Python, with no worker. Expect: input-bound."""

import torch
from common import mlp, trainer
from torch.utils.data import DataLoader, Dataset
from turns import MENDED, steps


class Images(Dataset):
    def __len__(self) -> int:
        return 10**7

    def __getitem__(self, index: int) -> torch.Tensor:
        pixels = [(index * x) % 255 / 255 for x in range(12 * 1024)]  # the fault
        return torch.tensor(pixels[:1024])


step, loader = trainer(mlp(1024, 4)), DataLoader(Images(), 64, num_workers=12 if MENDED else 0)
for _, images in zip(steps(), loader, strict=False):
    step(images.cuda())
