"""A model of many small layers, run on one row at a time by Dataset.map. Expect: launch-bound."""

import datasets
import torch

model = torch.nn.Sequential(*(torch.nn.Linear(8, 8) for _ in range(2000)))


def embed(row):
    if row["id"] == 3:
        print("ready", flush=True)
    return {"norm": model(torch.randn(8)).norm().item()}  # the fault


datasets.Dataset.from_dict({"id": list(range(10**5))}).map(embed, new_fingerprint="none")
