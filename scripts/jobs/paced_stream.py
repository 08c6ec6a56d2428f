"""A stream that gives one batch a second, so each reading of the card sees the same moment. Expect: input-bound."""

import time

from common import matrix_step, steps


def next_batch() -> None:
    time.sleep(1 - time.monotonic() % 1)  # the fault


step = matrix_step()
for _ in steps(warm_up=1):
    next_batch()
    for _ in range(25):
        step().item()
