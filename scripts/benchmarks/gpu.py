"""On a real GPU, beside a job of tiny kernels: the screen and the recorder against their peers, and the job's speed."""

import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from scripts.benchmarks.harness import GPUTUI, NVITOP, running, show, wall_time, watch
from scripts.benchmarks.stacks import COUNTER, PIPES, rates

SET_UP = f"import sys; sys.path.append({str(Path(__file__).parents[1] / 'jobs')!r})\nimport common, torch\n"
SET_UP += "model, inputs = common.mlp(64, 40), torch.randn(8, 64, device='cuda')\n"
JOB = SET_UP + COUNTER.replace("sum(n * n for n in range(20000))", "model(inputs).sum().backward()")
TURN = 2
SETTLED = 15  # seconds after which no program has anything left to import


def run(seconds: float) -> None:
    environment = dict(os.environ)
    with (
        running([*GPUTUI, "run", "--", sys.executable, "-c", JOB], **PIPES) as job,
        tempfile.TemporaryDirectory() as folder,
    ):
        rates([job], lambda: time.sleep(1))
        programs = {
            "gputui": GPUTUI,
            "gputui --log": [*GPUTUI, "--log", f"{folder}/log.gz"],
            "nvitop": NVITOP,
            "gpustat": [sys.executable, "-m", "gpustat", "--interval", "1"],
            "nvidia-smi -l 1": ["nvidia-smi", "-l", "1"],
            "nvidia-smi -q -l 1": ["nvidia-smi", "-q", "-l", "1"],
        } | ({"nvtop": ["nvtop", "--delay", "10"]} if shutil.which("nvtop") else {})
        usages = dict(zip(programs, watch(list(programs.values()), environment, seconds, SETTLED), strict=True))
        for name, usage in usages.items():
            show(f"{name}: CPU", usage.cpu, "%", peer=("gputui", usages["gputui"].cpu))
            show(f"{name}: memory", usage.memory, "MiB")
        watchers = {
            "the screen": lambda: watch([GPUTUI], environment, TURN, warm_up=0),
            "top": lambda: wall_time([*GPUTUI, "top", str(job.pid), "--duration", str(TURN)]),
            "why": lambda: wall_time([*GPUTUI, "why", str(job.pid), "--duration", str(TURN)]),
        }
        ratios: dict[str, list[float]] = {name: [] for name in watchers}
        for _ in range(max(int(seconds / 5), 3)):
            for name, watcher in watchers.items():
                ratios[name].append(rates([job], watcher)[0] / rates([job], lambda: time.sleep(TURN))[0])
        for name, found in ratios.items():
            target = "at most 1 s lost to each" if name == "why" else "0.98"
            show(
                f"Throughput under {name}",
                statistics.median(found),
                "x",
                f"{target} (turns: {min(found):.2f} to {max(found):.2f})",
            )
