"""Decodes images in Python. Expect: input-bound. The argument is the number of workers (default 0)."""

import sys

import torch
from common import mlp, steps
from torch.utils.data import DataLoader, Dataset


class Images(Dataset):
    def __len__(self) -> int:
        return 10**7

    def __getitem__(self, index: int) -> torch.Tensor:
        pixels = [(index * x) % 255 / 255 for x in range(12 * 1024)]  # the fault
        return torch.tensor(pixels[:1024])


def main(workers: int) -> None:
    model = mlp(1024, 4)
    optimizer = torch.optim.SGD(model.parameters(), 1e-3)
    for _, images in zip(steps(), DataLoader(Images(), 64, num_workers=workers), strict=False):
        optimizer.zero_grad()
        model(images.cuda()).square().mean().backward()
        optimizer.step()


main(int(sys.argv[1]) if sys.argv[1:] else 0)
