"""Three ranks on one card, of which one prepares its data slowly. Expect: rank-mismatch."""

import os
import subprocess
import sys
import tempfile

import torch
import torch.distributed as dist
from common import mlp, steps


def tokenize(rank: int) -> int:
    return sum([n * n for n in range(10**6 if rank == 1 else 10)])  # the fault


def train(rank: int) -> None:
    dist.init_process_group("gloo", f"file://{os.environ['MEETING']}", rank=rank, world_size=3)
    model = torch.nn.parallel.DistributedDataParallel(mlp(256, 2))
    for _ in steps():
        tokenize(rank)
        model(torch.randn(64, 256, device="cuda")).sum().backward()


if "RANK" in os.environ:
    train(int(os.environ["RANK"]))
else:
    variables = os.environ | {"MEETING": f"{tempfile.mkdtemp()}/meeting", "GLOO_SOCKET_IFNAME": "lo"}
    for process in [subprocess.Popen([sys.executable, __file__], env=variables | {"RANK": str(n)}) for n in range(3)]:
        process.wait()
