"""The Hugging Face Trainer saves at every step. Expect: io-bound."""

import torch
from transformers import Trainer, TrainerCallback, TrainingArguments


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Linear(8, 8)
        self.register_buffer("table", torch.zeros(2**25))

    def forward(self, inputs):
        return {"loss": self.net(inputs).sum()}


class Ready(TrainerCallback):
    def on_save(self, *_arguments, **_options):
        print("ready", flush=True)


settings = TrainingArguments("out", save_steps=1, save_total_limit=1, max_steps=10**6, report_to=[])
trainer = Trainer(Model(), settings, train_dataset=[{"inputs": torch.randn(8)}] * 999, callbacks=[Ready()])
trainer.train()  # the fault
