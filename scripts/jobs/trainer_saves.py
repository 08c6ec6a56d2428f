"""The Hugging Face Trainer, told to save every second step. Expect: io-bound."""

import tempfile

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments


class Ready(TrainerCallback):
    def on_save(self, *_arguments, **_options) -> None:
        print("ready", flush=True)


tokens = torch.randint(5000, (4096, 128))
settings = {"save_steps": 2, "save_total_limit": 1, "max_steps": 10**6, "report_to": [], "disable_tqdm": True}
trainer = Trainer(
    GPT2LMHeadModel(GPT2Config(vocab_size=5000, n_layer=4)),
    TrainingArguments(tempfile.mkdtemp(), **settings),
    train_dataset=[{"input_ids": row, "labels": row} for row in tokens],
    callbacks=[Ready()],
)
trainer.train()  # the fault
