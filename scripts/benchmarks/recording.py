"""The recorder beside nvitop, and a day's recording replayed and reported: 8 busy GPUs and 16 processes at 1 Hz."""

import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace

from gputui.model.frame import Frame
from gputui.recording.reader import Reader
from gputui.recording.writer import Writer
from scripts.benchmarks.harness import (
    GPUTUI,
    NVITOP,
    busy_machine,
    measured,
    medians,
    peak_memory,
    show,
    wall_time,
    watch,
)
from tests.terminal import Terminal

DAY = 86400
# The real recorder, fed a week of frames as fast as it takes them, with a process that changes every minute.
WEEK = """
import os, sys, time
from dataclasses import replace
from gputui.recording.flight import FlightOptions
from gputui.recording.recorder import Recorder
from gputui.sources.local import LocalSource
source = LocalSource()
first = source.snapshot()
recorder = Recorder(source, os.devnull, FlightOptions(stack_every=None), print)
for second in range(7 * 86400):
    passing = replace(first.processes[0], pid=10**7 + second // 60)
    recorder.add(replace(first, time=first.time + second, gpus=first.gpus[:1], processes=(passing,)))
    while len(recorder._waiting) > 50 and not recorder._waiting[-1].wait(1):
        pass
    if second in (86400, 7 * 86400 - 1):
        print(int(open("/proc/self/statm").read().split()[1]) / 256)
"""
MERELY_PARSE = "import gzip, json, sys\nfor line in gzip.open(sys.argv[1]): json.loads(line)"


def jittered(frame: Frame, second: int) -> Frame:
    """Every number that moves on a real machine moves at each tick."""
    chance = random.randint
    gpus = tuple(
        replace(
            gpu,
            **{name: chance(600, 990) / 10 for name in ("sm_active", "sm_occupancy", "tensor_active", "dram_active")},
            util=chance(90, 100),
            power=chance(6000, 7000) / 10,
            temperature=chance(60, 64),
            sm_clock=1980 - 15 * chance(0, 9),
            stale_since=None,  # the last frame before the recorder was killed may be a late one
        )
        for gpu in frame.gpus
    )
    processes = tuple(
        replace(process, cpu=chance(95, 105), rss=2**32 + 4096 * chance(0, 3)) for process in frame.processes
    )
    return replace(frame, time=round(frame.time + second + chance(0, 9) / 1000, 3), gpus=gpus, processes=processes)


def appears(terminal: Terminal, keys: str, text: str) -> float:
    start = time.perf_counter()
    terminal.type(keys)
    terminal.shows(text)
    return time.perf_counter() - start


def run(seconds: float) -> None:
    with busy_machine(processes=16) as environment, tempfile.TemporaryDirectory() as folder:
        live, day, days = (f"{folder}/{name}.gz" for name in ("live", "day", "days"))
        ours, nvitop = watch([[*GPUTUI, "--log", live], NVITOP], environment, 2 * seconds)
        show("Recorder's CPU", ours.cpu, "%", "0.4x", ("nvitop", nvitop.cpu))
        show("Recorder's memory", ours.memory, "MiB", "25")
        after_a_day, after_a_week = map(
            float, subprocess.check_output([sys.executable, "-c", WEEK], env=environment).split()
        )
        show("Its growth from day 1 to day 7", after_a_week - after_a_day, "MiB", "flat")

        frame = [message for message in Reader(live).messages() if isinstance(message, Frame)][-1]
        writer = Writer(day, 1.0)
        for second in range(DAY):
            writer.write(jittered(frame, second))
        writer.close()
        show("A day on disk", os.path.getsize(day) / 1e6, "MB", "40")

        with Terminal([*GPUTUI, "replay", day], environment, 160, 50) as terminal:
            opened = appears(terminal, "", "/79.6G")
            show("Replay opens", opened, "s", "2")
            show("  and has indexed the whole day", opened + appears(terminal, "", "/23h59m"), "s")
            appears(terminal, " ", "PAUSED")
            times = [
                time.strftime("%m-%d %H:%M", time.localtime(frame.time + DAY * digit / 9 - 1)) for digit in range(9)
            ]
            show("Replay seeks", sorted(appears(terminal, str(n), times[n]) for n in (3, 8, 1, 6, 4))[2], "s", "0.3")
            show("Replay's memory", peak_memory(terminal.process.pid), "MiB", "100")

        with open(days, "wb") as joined:
            for _ in range(10):
                with open(day, "rb") as part:
                    shutil.copyfileobj(part, joined)
        report, parse = [*GPUTUI, "report", "--json"], [sys.executable, "-c", MERELY_PARSE, day]
        reported, parsed = medians(lambda: wall_time([*report, day]), lambda: wall_time(parse), rounds=5)
        show("Report on a day", reported, "s", "3x", ("gzip and json", parsed))
        one, ten = (measured([*report, path]) for path in (day, days))
        show("Report on ten days", ten.seconds, "s", "10x", ("one day", one.seconds))
        show("Its memory", ten.memory, "MiB", "1x", ("one day", one.memory))
