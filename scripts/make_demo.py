"""Makes the recording behind `gputui --demo`, of a real job on this machine's GPU, with every name scrubbed.

Usage: python scripts/make_demo.py gputui/sources/demo.jsonl.gz
The job trains well, is captured with nsys, and then runs short of data.
"""

import gzip
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from gputui.model.frame import Frame
from gputui.model.requests import ReadGpu, SampleStacks, Target
from gputui.model.wire.lines import Header
from gputui.nsys.capturing import configured_nsys
from gputui.nsys.database import summarize
from gputui.recording.flight import FlightOptions
from gputui.recording.reader import Reader
from gputui.recording.recorder import Recorder
from gputui.recording.writer import Writer
from gputui.sources.local import LocalSource
from gputui.views.details import GROUPS

GPUTUI = [sys.executable, "-m", "gputui"]
JOB = Path(__file__).resolve().parent / "demo_job.py"
WELL_FED, STARVED = 32, 75  # seconds: the demo opens soon after the first, and leaves a minute to try the keys


def scrubbed(frame: Frame) -> Frame:
    gpus = tuple(replace(gpu, uuid=f"GPU-00000000-0000-0000-0000-{gpu.index:012}") for gpu in frame.gpus)
    processes = tuple(
        replace(process, uid=1000, user="me", job=None, command=re.sub(r"\S*/", "", process.command or ""))
        for process in frame.processes
    )
    return replace(frame, gpus=gpus, processes=processes, uid=1000)


def record(path: str) -> None:
    job = [
        sys.executable,
        JOB,
        "--batch",
        "16",
        "--workers",
        "1",
        "--raw-text-after",
        str(WELL_FED),
        "--validate-every",
        "9999",
    ]
    source = LocalSource(host="demo")
    with ExitStack() as stack:
        trainer = stack.enter_context(subprocess.Popen([*GPUTUI, "run", "--nsys", "--", *job], stdout=subprocess.PIPE))
        stack.callback(trainer.terminate)
        trainer.stdout.readline()
        (process,) = (found for found in source.snapshot().processes if found.gpus)
        recorder, start = Recorder(source, path, FlightOptions(stack_every=5, logdir="runs"), print), time.monotonic()
        capture = subprocess.Popen(
            [*GPUTUI, "nsys", str(process.pid), "--delay", "3", "--duration", "3"], stdout=subprocess.DEVNULL
        )
        for tick, frame in enumerate(source.frames()):
            recorder.add(scrubbed(frame))
            if tick % 10 == 1:
                details = source.ask(ReadGpu("demo", 0, GROUPS))
                recorder.store(
                    replace(details, readings={k: v for k, v in details.readings.items() if k != "board.serial"})
                )
                recorder.store(source.ask(SampleStacks("demo", Target.of(process), 0.7, True)))
            if time.monotonic() - start > WELL_FED + STARVED:
                break
        capture.wait()
        recorder.store(replace(summarize("demo", "report.nsys-rep", configured_nsys), report="report.nsys-rep"))
        recorder.close()


def main(destination: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        record("raw.gz")
        text = gzip.decompress(Path("raw.gz").read_bytes()).decode()
        text = re.sub(r'("path":")[^"]*/', r"\1", text)
        Path("scrubbed").write_text(re.sub(r'"run":"[^"]*"', '"run":"baseline"', text))
        Path(destination).unlink(missing_ok=True)
        writer = Writer(destination, 1.0)
        for message in Reader("scrubbed").messages():
            if not isinstance(message, Header):
                writer.write(message)
        writer.close()
    os.chmod(destination, 0o644)


if __name__ == "__main__":
    main(os.path.abspath(sys.argv[1]))
