"""Ranks each step's scores in NumPy, which costs a third of the time. Expect: cpu-bound."""

import numpy as np
from common import matrix_step
from turns import MENDED, steps

step, scores = matrix_step(), np.random.rand(80_000)
for number in steps():
    loss = step().item()
    if not MENDED or number % 100 == 0:
        order = (scores * loss).argsort(kind="stable")  # the fault
