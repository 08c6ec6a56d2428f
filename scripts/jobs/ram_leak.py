"""A list keeps an array from every step. Expect: host-memory-growth."""

import numpy as np
from common import matrix_step
from turns import steps

step, kept = matrix_step(), []
for _ in steps():
    step()
    kept.append(np.ones(2**19))
