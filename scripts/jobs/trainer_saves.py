"""The Hugging Face Trainer, told to save every second step. Expect: io-bound."""

import tempfile

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments
from turns import MENDED, steps

clock = steps()


class Clock(TrainerCallback):
    def on_step_begin(self, *_arguments, **_options) -> None:
        next(clock)


tokens = torch.randint(5120, (4096, 512))
settings = {"save_total_limit": 1, "max_steps": 10**6, "report_to": [], "disable_tqdm": True, "bf16": True}
trainer = Trainer(
    GPT2LMHeadModel(GPT2Config(vocab_size=5120, n_layer=4)),
    TrainingArguments(tempfile.mkdtemp(), per_device_train_batch_size=32, save_steps=500 if MENDED else 2, **settings),
    train_dataset=[{"input_ids": row, "labels": row} for row in tokens],
    callbacks=[Clock()],
)
trainer.train()  # the fault
