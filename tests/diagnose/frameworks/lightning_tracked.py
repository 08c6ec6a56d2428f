"""Lightning inside MLflow's wrapper, with a metric in plain Python. Expect: cpu-bound."""

import mlflow
import pytorch_lightning as lightning
import torch


def overlap() -> int:
    return sum(a == b for a in range(1000) for b in range(1000))  # the fault


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Linear(8, 8)

    def training_step(self, batch, index):
        self.log("overlap", float(overlap()))
        if index == 3:
            print("ready", flush=True)
        return self.net(batch).sum()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


mlflow.pytorch.autolog(checkpoint=False, log_models=False)
trainer = lightning.Trainer(logger=False, enable_checkpointing=False)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.randn(10**5, 8)))
