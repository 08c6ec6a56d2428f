"""Records this machine's GPUs for `gputui --demo`, with every name scrubbed. Start some jobs first.

Usage: python scripts/make_demo.py SECONDS gputui/sources/demo.jsonl.gz
"""

import gzip
import itertools
import re
import sys
from dataclasses import replace

from gputui.model import Frame
from gputui.render.details import GROUPS
from gputui.requests import ReadGpu
from gputui.sources.local import LocalSource
from gputui.wire.lines import VERSION, Encoder, Header

HOST = "demo"


def scrubbed(frame: Frame) -> Frame:
    gpus = tuple(replace(gpu, uuid=f"GPU-00000000-0000-0000-0000-{gpu.index:012}") for gpu in frame.gpus)
    processes = tuple(
        replace(process, uid=1000, user="me", job=None, command=re.sub(r"\S*/", "", process.command or ""))
        for process in frame.processes
    )
    return replace(frame, host=HOST, uid=1000, gpus=gpus, processes=processes)


def main(seconds: int, path: str) -> None:
    source, encoder = LocalSource(), Encoder()
    source.snapshot()
    with gzip.GzipFile(path, "wb", mtime=0) as file:
        file.write(encoder.encode(Header(VERSION, source.interval)))
        for frame in itertools.islice(source.frames(), 1, seconds + 1):
            for gpu in frame.gpus:
                details = source.ask(ReadGpu(frame.host, gpu.index, GROUPS))
                readings = {key: value for key, value in details.readings.items() if key != "board.serial"}
                file.write(encoder.encode(replace(details, host=HOST, readings=readings)))
            file.write(encoder.encode(scrubbed(frame)))


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
