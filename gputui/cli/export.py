"""`gputui export`."""

import os
import re
from argparse import Namespace
from contextlib import ExitStack
from typing import BinaryIO

from gputui import files
from gputui.cli import output
from gputui.cli.reading import read_through
from gputui.model import Frame
from gputui.recording.reader import Reader
from gputui.render.csv_rows import csv_line
from gputui.render.sheets import SHEETS
from gputui.wire.lines import Header

MIB = 2**20
GPU_TAGS = {
    **{name: (name, 1) for name in ("util", "sm_active", "tensor_active", "dram_active", "temperature", "power")},
    "memory_used_MiB": ("memory_used", MIB),
}
HOST_TAGS = {"cpu": ("cpu", 1), "ram_used_MiB": ("ram_used", MIB)}


def run(arguments: Namespace) -> int:
    reader = Reader(arguments.file)
    if arguments.csv:
        sheet = SHEETS[arguments.table]
        output.write(csv_line(("time", "host", *sheet.columns)))
        for message in read_through(reader):
            if not isinstance(message, Header):
                output.write("".join(csv_line((message.time, message.host, *row)) for row in sheet.rows(message)))
    else:
        with files.writing(arguments.tensorboard):
            _to_tensorboard(reader, arguments.tensorboard)
        output.tell(f"See it with: tensorboard --logdir {arguments.tensorboard}")
    return 0


def _values(source: object, prefix: str, tags: dict[str, tuple[str, int]]) -> dict[str, float]:
    found = ((tag, getattr(source, field), unit) for tag, (field, unit) in tags.items())
    return {f"{prefix}/{tag}": value / unit for tag, value, unit in found if value is not None}


def _to_tensorboard(reader: Reader, folder: str) -> None:
    """A run for each host; a step is a sample."""
    from gputui.scalars import encoding

    runs: dict[str, tuple[BinaryIO, int]] = {}
    with ExitStack() as stack:
        for frame in read_through(reader):
            if not isinstance(frame, Frame):
                continue
            if frame.host not in runs:
                path = os.path.join(folder, re.sub(r"[^\w-]", "_", frame.host) or "host")
                os.makedirs(path, exist_ok=True)
                name = f"{path}/events.out.tfevents.{int(frame.time)}.gputui"
                runs[frame.host] = (stack.enter_context(open(name, "xb", opener=files.open_private)), 0)
                runs[frame.host][0].write(encoding.opening(frame.time))
            file, step = runs[frame.host]
            values = _values(frame, "host", HOST_TAGS)
            for gpu in frame.gpus:
                values |= {} if gpu.stale_since else _values(gpu, f"gpu{gpu.index}", GPU_TAGS)
            file.write(encoding.scalars(frame.time, step, values))
            runs[frame.host] = (file, step + 1)
