"""Counts correct answers one element at a time. Expect: sync-bound."""

import torch
from common import mlp
from turns import MENDED, steps


def main() -> None:
    model = mlp(1024, 4)
    optimizer = torch.optim.SGD(model.parameters(), 1e-3)
    inputs, labels = torch.randn(512, 1024, device="cuda"), torch.randint(1024, (512,), device="cuda")
    correct = 0
    for _ in steps():
        optimizer.zero_grad()
        logits = model(inputs)
        torch.nn.functional.cross_entropy(logits, labels).backward()
        optimizer.step()
        hits = logits.argmax(1) == labels
        if MENDED:
            correct += hits.sum()
            continue
        for index in range(len(hits)):
            correct += hits[index].item()  # the fault


main()
