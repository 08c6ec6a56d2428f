"""The Hugging Face Trainer, with a slow collator whose name does not say so. Expect: input-bound."""

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments


def train_tokens(rows):
    tokens = torch.tensor([[sum(range(10**6)) % 9] * 4 for _ in rows])  # the fault
    return {"input_ids": tokens, "labels": tokens}


class Ready(TrainerCallback):
    def on_step_end(self, *_arguments, **_options):
        print("ready", flush=True)


model = GPT2LMHeadModel(GPT2Config(vocab_size=9, n_layer=1, n_embd=12))
settings = TrainingArguments("out", max_steps=10**6, report_to=[], remove_unused_columns=False)
Trainer(model, settings, train_tokens, list(range(999)), callbacks=[Ready()]).train()
