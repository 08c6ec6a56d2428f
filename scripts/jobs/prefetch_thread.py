"""No DataLoader: a thread of its own unpacks records into a queue. Expect: input-bound."""

import os
import queue
import threading
import zlib

import torch
from common import matrix_step
from turns import MENDED, steps

ready: queue.Queue = queue.Queue(4)


def producer() -> None:
    packed = zlib.compress(os.urandom(2**12) * 2**13)
    while True:
        raw = zlib.decompress(packed)  # the fault
        ready.put(torch.tensor(list(raw[:64])))


for _ in range(8 if MENDED else 1):
    threading.Thread(target=producer, daemon=True).start()
step = matrix_step(batch=4096)
for _ in steps():
    ready.get().cuda()
    step()
