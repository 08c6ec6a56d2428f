"""Dumps beside bare py-spy, and what being watched costs a CPU-bound job."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from gputui.tools import pyspy
from scripts.benchmarks.harness import GPUTUI, medians, running, show, wall_time
from tests import standin
from tests.terminal import Terminal

SLEEPER = [sys.executable, "-c", "import time; print(flush=True); time.sleep(3600)"]
# Counts its steps between two lines of input, so that one process is compared with itself.
COUNTER = """
import select, sys, time
steps, start = 0, time.perf_counter()
while True:
    sum(n * n for n in range(20000))
    steps += 1
    if select.select([0], [], [], 0)[0]:
        input()
        print(steps / (time.perf_counter() - start), flush=True)
        steps, start = 0, time.perf_counter()
"""
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


def key_to_stack(terminal: Terminal) -> float:
    terminal.type("?")
    time.sleep(0.3)
    seen, start = len(terminal.output), time.perf_counter()
    terminal.type("d")
    while b"MainThread" not in terminal.output[seen:]:
        time.sleep(0.001)
    return time.perf_counter() - start


def rate(job: subprocess.Popen, during: Callable[[], object]) -> float:
    for action in (during, None):
        print(file=job.stdin, flush=True)
        reading = job.stdout.readline()
        if action:
            action()
    return float(reading)


def kept_throughput(watcher: Sequence[str], seconds: float, environment: dict[str, str] | None = None) -> float:
    """The median of short watched and unwatched turns, which drifts in the machine's speed touch least."""
    with running([sys.executable, "-c", COUNTER], **PIPES) as job:
        command = [*watcher, str(job.pid)]
        pairs = range(max(int(seconds / 2), 3))
        return statistics.median(
            rate(job, lambda: wall_time(command, environment)) / rate(job, lambda: time.sleep(2)) for _ in pairs
        )


def rate_under(prefix: Sequence[str]) -> float:
    with running([*prefix, sys.executable, "-c", COUNTER], **PIPES) as job:
        return rate(job, lambda: time.sleep(1))


def run(seconds: float) -> None:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        sleepers = [stack.enter_context(running([*GPUTUI, "run", "--", *SLEEPER], **PIPES)) for _ in range(64)]
        pids = [str(sleeper.pid) for sleeper in sleepers if sleeper.stdout.readline()]
        machine = standin.Machine(folder, standin.build(folder))
        machine.run_on(0, {pids[0]: standin.GIB})
        with Terminal(GPUTUI, machine.environment, emulate=False) as terminal:
            time.sleep(3)
            key, bare = medians(
                lambda: key_to_stack(terminal), lambda: wall_time([pyspy.program(), "dump", "-p", pids[0]])
            )
        show("Key to stack on screen", key, "s", "0.3 s more", ("py-spy dump", bare))
        loop = ["sh", "-c", 'for pid; do "$0" dump -p $pid; done', pyspy.program(), *pids]
        ours, shell = medians(lambda: wall_time([*GPUTUI, "dump", *pids]), lambda: wall_time(loop))
        show("64 processes dumped and grouped", ours, "s", "below 1x", ("shell loop", shell))
    show("Throughput under top", kept_throughput([*GPUTUI, "top", "--duration", "2"], seconds), "x", "0.98")
    show("Throughput under why", kept_throughput([*GPUTUI, "why", "--duration", "2"], seconds), "x", "0.98")
    hooked, plain = medians(lambda: rate_under([*GPUTUI, "run", "--"]), lambda: rate_under([]), rounds=15)
    show("Throughput under run", hooked / plain, "x", "0.98")
