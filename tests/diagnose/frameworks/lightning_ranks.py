"""Lightning starts two more ranks, and the first, which has no rank in its environment, is slow. Expect:
rank-mismatch."""

import pytorch_lightning as lightning
import torch


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Linear(8, 8)

    def training_step(self, batch, index):
        if self.global_rank == 0:
            sum(range(10**7))  # the fault
        if index == 3:
            print("ready", flush=True)
        return self.net(batch).sum()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


trainer = lightning.Trainer(devices=3, strategy="ddp", logger=False, enable_checkpointing=False)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.randn(10**5, 8)))
