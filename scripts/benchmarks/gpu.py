"""On a real GPU, beside a job of tiny kernels: the screen and the recorder against their peers, and the job's speed."""

import os
import shutil
import statistics
import subprocess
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


def unwatched(job: subprocess.Popen) -> float:
    return rates([job], lambda: time.sleep(TURN))[0]


def lost_to_why(job: subprocess.Popen) -> float:
    """In seconds. It measures lines inside the job, which slows it for a moment, so a throughput would mislead."""
    start = time.monotonic()
    rate = rates([job], lambda: wall_time([*GPUTUI, "why", str(job.pid)]))[0]
    elapsed = time.monotonic() - start
    return elapsed * (1 - rate / unwatched(job))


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
        }
        ratios: dict[str, list[float]] = {name: [] for name in watchers}
        losses = []
        for _ in range(max(int(seconds / 5), 3)):
            for name, watcher in watchers.items():
                ratios[name].append(rates([job], watcher)[0] / unwatched(job))
            losses.append(lost_to_why(job))
        for name, found in ratios.items():
            show(
                f"Throughput under {name}",
                statistics.median(found),
                "x",
                f"0.98 (turns: {min(found):.2f} to {max(found):.2f})",
            )
        show("Time lost to one why", statistics.median(losses), "s", f"1 s (at most {max(losses):.2f})")
