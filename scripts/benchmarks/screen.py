"""The live screen beside nvitop, and `--once` beside gpustat: 8 busy GPUs and 64 processes at 1 Hz."""

import sys
import time

from scripts.benchmarks.harness import GPUTUI, NVITOP, busy_machine, medians, show, wall_time, watch
from tests.terminal import Terminal

EMPTY_APP = """
from textual.app import App
from textual.widgets import Static
class Empty(App):
    def compose(self):
        yield Static("/79.6G")
Empty().run()
"""
FULL_CHARTS_AFTER = 150  # seconds until the history spans a chart, when it costs most to draw


def first_numbers(command: list[str], environment: dict[str, str]) -> float:
    start = time.perf_counter()
    with Terminal(command, environment, 160, 50, False) as terminal:
        while b"/79.6G" not in terminal.output:
            time.sleep(0.002)
        return time.perf_counter() - start


def run(seconds: float) -> None:
    with busy_machine(processes=64) as environment:
        ours, nvitop = watch([GPUTUI, NVITOP], environment, seconds, min(5 * seconds, FULL_CHARTS_AFTER))
        show("CPU", ours.cpu, "%", "0.5x", ("nvitop", nvitop.cpu))
        show("Peak memory", ours.memory, "MiB", "60", ("nvitop", nvitop.memory))
        show("Terminal output", ours.output, "kB/s", "18", ("nvitop", nvitop.output))
        start, empty = medians(
            lambda: first_numbers(GPUTUI, environment),
            lambda: first_numbers([sys.executable, "-c", EMPTY_APP], environment),
        )
        show("First frame with numbers", start, "s", "1.25x", ("empty Textual app", empty))
        once, gpustat = medians(
            lambda: wall_time([*GPUTUI, "--once"], environment),
            lambda: wall_time([sys.executable, "-m", "gpustat"], environment),
        )
        show("--once", once, "s", "below 1x", ("gpustat", gpustat))
