"""Trains, and then waits for a checkpoint thread that has died. Expect: stalled."""

import queue

from common import matrix_step
from turns import steps


def wait_for_checkpoint(done: queue.Queue) -> None:
    done.get()  # the fault


step = matrix_step()
for number in steps():
    step().item()
    if number == 10:
        wait_for_checkpoint(queue.Queue())
