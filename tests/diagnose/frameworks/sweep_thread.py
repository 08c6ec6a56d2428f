"""A search that trains in a thread while the main one waits, as W&B's and Ray's do. Expect: cpu-bound."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import torch


def train(width):
    model = torch.nn.Linear(8, width)
    for step in itertools.count():
        model(torch.randn(8)).sum().backward()
        sorted(str(number) for number in range(10**5))  # the fault
        if step == 3:
            print("ready", flush=True)


ThreadPoolExecutor(1).submit(train, 8).result()
