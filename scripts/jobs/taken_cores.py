"""Other processes keep the job's one core busy. Expect: cpu-contention."""

import os
import subprocess

import torch
from common import encoder, trainer
from turns import MENDED, steps

step, inputs = trainer(encoder(1024, 4)), torch.randn(16, 1024, 1024, device="cuda")
for number in steps():
    if number == 3 and not MENDED:
        for thread in os.listdir("/proc/self/task"):
            os.sched_setaffinity(int(thread), [max(os.sched_getaffinity(0))])
        for _ in range(3):
            subprocess.run(["sh", "-c", "(while :; do :; done) &"])
    step(inputs)
