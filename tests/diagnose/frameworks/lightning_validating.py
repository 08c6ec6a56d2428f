"""Lightning in a validation pass. Expect: unclear."""

import pytorch_lightning as lightning
import torch


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Linear(8, 8)

    def training_step(self, batch, index):
        return self.net(batch).sum()

    def validation_step(self, batch, index):
        if index == 3:
            print("ready", flush=True)
        self.log("loss", self.net(batch).sum().item())

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


loaders = (torch.utils.data.DataLoader(torch.randn(size, 8)) for size in (4, 10**6))
lightning.Trainer(logger=False, enable_checkpointing=False, enable_progress_bar=False).fit(Model(), *loaders)
