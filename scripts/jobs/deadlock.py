"""Trains, and then waits for a checkpoint thread that has died. Expect: stalled."""

import queue
import sys
import time

import torch
from common import matrix_step


def wait_for_checkpoint(done: queue.Queue) -> None:
    done.get()  # the fault


def main(seconds: float) -> None:
    step, end = matrix_step(), time.monotonic() + seconds
    while time.monotonic() < end:
        step().item()
    print("torch:", torch.cuda.memory_allocated(), torch.cuda.memory_reserved(), torch.cuda.max_memory_allocated())
    print("ready", flush=True)
    wait_for_checkpoint(queue.Queue())


main(float(sys.argv[1]) if sys.argv[1:] else 5)
