"""Lightning, with two workers that blur images in NumPy. Expect: input-bound."""

import numpy as np
import pytorch_lightning as lightning
import torch
from turns import MENDED, steps

clock = steps()


def blur(samples: list[int]) -> torch.Tensor:
    images = np.random.rand(len(samples), 3, 128, 128)
    for _ in range(6):
        images = (images + np.roll(images, 1, 2) + np.roll(images, 1, 3)) / 3  # the fault
    return torch.from_numpy(images).float()


class Classifier(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.net = torch.nn.Sequential(torch.nn.Conv2d(3, 64, 5, 2), torch.nn.ReLU(), torch.nn.Conv2d(64, 64, 3, 2))

    def training_step(self, images: torch.Tensor, index: int) -> torch.Tensor:
        next(clock)
        return self.net(images).square().mean()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters())


loader = torch.utils.data.DataLoader(range(10**6), 16, num_workers=12 if MENDED else 2, collate_fn=blur)
lightning.Trainer(barebones=True).fit(Classifier(), loader)
