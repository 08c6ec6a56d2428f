"""The packaged recording, played in a loop."""

import gzip
import threading
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from typing import Any

from gputui.errors import Failure
from gputui.model import Frame
from gputui.requests import Answer, GpuDetails, ReadGpu, Request
from gputui.ticks import ticks
from gputui.wire.lines import Decoder

RECORDING = Path(__file__).with_name("demo.jsonl.gz")
HEAD_START = 60  # frames given at once, so that the charts have something to show


class DemoSource:
    label: str | None = "DEMO"
    interval = 1.0

    def __init__(self) -> None:
        decoder = Decoder()
        self._messages = [decoder.decode(line) for line in gzip.decompress(RECORDING.read_bytes()).splitlines()]
        self._details: dict[int, Any] = {}
        self._closed = threading.Event()

    def frames(self) -> Iterator[Frame]:
        clock, played = ticks(self.interval, self._closed), 0
        for message in cycle(self._messages):
            if isinstance(message, GpuDetails):
                self._details[message.gpu] = message
            elif isinstance(message, Frame):
                played += 1
                if played > HEAD_START and next(clock, True):
                    return
                yield message

    def snapshot(self) -> Frame:
        return [message for message in self._messages if isinstance(message, Frame)][HEAD_START]

    def ask(self, request: Request[Answer]) -> Answer:
        if isinstance(request, ReadGpu) and request.gpu in self._details:
            details: Answer = self._details[request.gpu]
            return details
        raise Failure("This is a demo: its processes ended long ago.")

    def close(self) -> None:
        self._closed.set()
