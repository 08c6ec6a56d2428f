"""Scores every step with an edit distance in pure Python. Expect: cpu-bound."""

from common import matrix_step
from turns import MENDED, steps


def log_prob(first: str, second: str) -> int:
    row = list(range(len(second) + 1))
    for a in first:
        diagonal, row[0] = row[0], row[0] + 1
        for at, b in enumerate(second, 1):
            diagonal, row[at] = row[at], min(row[at] + 1, row[at - 1] + 1, diagonal + (a != b))  # the fault
    return row[-1]


step = matrix_step(batch=4096)
for number in steps():
    step()
    if not MENDED or number % 200 == 0:
        log_prob("kitten" * 60, "sitting" * 60)
