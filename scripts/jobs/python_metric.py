"""Scores every step with an edit distance in pure Python. Expect: cpu-bound."""

from common import matrix_step, steps


def distance(first: str, second: str) -> int:
    row = list(range(len(second) + 1))
    for a in first:
        diagonal, row[0] = row[0], row[0] + 1
        for at, b in enumerate(second, 1):
            diagonal, row[at] = row[at], min(row[at] + 1, row[at - 1] + 1, diagonal + (a != b))  # the fault
    return row[-1]


step = matrix_step(batch=2048)
for _ in steps():
    step()
    distance("kitten" * 90, "sitting" * 90)
