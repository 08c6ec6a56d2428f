"""Builds each batch in NumPy, in a function of its own, which costs a third of the time. Expect: input-bound."""

import numpy as np
import torch
from common import matrix_step
from turns import MENDED, steps

corpus = np.random.randint(50_000, size=10**7)


def draw() -> torch.Tensor:
    starts = np.random.randint(len(corpus) - 512, size=600)
    rows = np.stack([np.sort(corpus[start : start + 512] * 3 % 997, kind="stable") for start in starts])  # the fault
    return torch.from_numpy(rows[:, :8]).to("cuda")


step, tokens = matrix_step(), draw()
for _ in steps():
    if not MENDED:
        tokens = draw()
    step().item()
