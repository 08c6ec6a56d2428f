"""CuPy, on one row at a time. Expect: launch-bound."""

import cupy
from turns import MENDED, steps

rows = cupy.random.rand(256, 100_000, dtype=cupy.float32)
for _ in steps():
    if MENDED:
        rows = rows * 0.5 + 1
        continue
    for at in range(len(rows)):
        rows[at] = rows[at] * 0.5 + 1  # the fault
