"""A recording, played at any speed and from any point."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from gputui.model.frame import Frame
from gputui.model.requests import FILES_ARE_LATE, Answer, Request
from gputui.model.wire.lines import Decoder, Header
from gputui.recording.container import Position
from gputui.recording.index import Index
from gputui.recording.reader import Reader
from gputui.sources.recorded_answers import Replay, answer
from gputui.system import background
from gputui.system.errors import Failure

LEAD_IN = 240  # ticks that are read before the point sought, for the charts
LEAD_IN_PARTS, LEAD_IN_BYTES = 9, 2 * 2**20
SHORT_PARTS = 20  # a recording starts with short parts, so the lead-in may take all of these
SHORTEST_WAIT = 0.1
LONGEST_WAIT = 2.0  # for a gap in the recording
FOLLOW_EVERY = 0.5


class Batch(NamedTuple):
    frames: list[Frame]
    afresh: bool  # they do not follow on from the batch before


def _bytes_between(first: Position, second: Position) -> int:
    return max(second.member - first.member, second.skip - first.skip)


class ReplaySource:
    warning: str | None = None

    def __init__(
        self, path: str, label: str = "REPLAY", start: float = 0, loop: bool = False, name: str | None = None
    ) -> None:
        """`start` is in seconds from the first frame."""
        self.label = label
        self.reader = Reader(path, name)
        self.interval = self.reader.interval
        self.index = Index(self.reader)
        self.speed = 1
        self.paused = False
        self.at = 0.0
        self._first_at, self._loop = start, loop
        self._sought: float | None = None
        self._closed = False
        self._wake = threading.Event()
        self._size = -1
        self._indexing = background.start(self._extend)
        while not self._indexing.wait(0.005) and (start or not self.index.parts):
            continue
        if self._indexing.wait():
            self._indexing.result()
        if not self.index.parts:
            raise Failure(f"{self.reader.name} holds no samples.")

    def _extend(self) -> None:
        with suppress(OSError):
            if (size := os.stat(self.reader.path).st_size) != self._size:
                self._size = size
                self.index.extend()

    @property
    def start(self) -> float:
        return self.index.parts[0].start

    @property
    def indexing(self) -> bool:
        return not self._indexing.wait() and self._indexing.age > FOLLOW_EVERY

    def seek(self, at: float) -> None:
        self._sought = self.at = min(max(at, self.start), self.index.end)
        self._wake.set()

    def control(self, paused: bool, speed: int) -> None:
        self.paused, self.speed = paused, speed
        self._wake.set()

    def _timed_frames(self, part: int) -> Iterator[tuple[float, Frame] | None]:
        """Never ends: gives None whenever it has reached the end of what is written."""
        position, last = self.index.parts[part].position, None
        while True:
            decoder = Decoder()
            for at, line in self.reader.lines(position):
                message = self.reader.decode(decoder, line)
                if isinstance(message, Header):
                    position = at
                while part + 1 < len(self.index.parts) and self.index.parts[part + 1].position <= position:
                    part += 1
                if isinstance(message, Frame) and (last is None or at > last):
                    last = at
                    yield message.time + self.index.parts[part].shift, message
            end = self.index.end
            while self.index.end == end:
                yield None

    def _lead_in_part(self, at: float) -> int:
        """Parts of many hosts are large, so those get a shorter lead-in."""
        parts, target = self.index.parts, self.index.part_at(at)
        most_parts = target if target <= SHORT_PARTS else LEAD_IN_PARTS
        first = max(self.index.part_at(at - LEAD_IN * self.interval), target - most_parts)
        while first < target and _bytes_between(parts[first].position, parts[target].position) > LEAD_IN_BYTES:
            first += 1
        return first

    def batches(self) -> Iterator[Batch]:
        self.seek(self.start + self._first_at)
        coming: tuple[float, Frame] | None = None
        while not self._closed:
            self._wake.clear()
            sought, self._sought = self._sought, None
            if sought is not None:
                upcoming, coming, until = self._timed_frames(self._lead_in_part(sought)), None, sought
            frames = []
            while (coming := coming or next(upcoming)) and coming[0] <= until + 1e-3:
                frames.append(coming[1])
                coming = None
            if self._sought is None:
                self.at = min(until, self.index.end)
                yield Batch(frames, sought is not None)
            until = self._wait(until, coming[0] if coming else None)

    def _wait(self, until: float, coming: float | None) -> float:
        if self._indexing.wait() and self._indexing.age > FOLLOW_EVERY:
            self._indexing.result()
            self._indexing = background.try_start(self._extend) or self._indexing
        if coming is None and self._loop and not self.paused:
            self.seek(self.start)
        if self.paused or coming is None:
            self._wake.wait(FOLLOW_EVERY)
            return until
        began, wait = time.monotonic(), max((coming - until) / self.speed, SHORTEST_WAIT)
        woken = self._wake.wait(min(wait, max(LONGEST_WAIT, self.interval / self.speed)))
        reached = until + (time.monotonic() - began) * self.speed
        return reached if woken else max(reached, coming)

    def frames(self) -> Iterator[Frame]:
        return (frame for batch in self.batches() for frame in batch.frames)

    def snapshots(self) -> list[Frame]:
        return list({frame.host: frame for frame in next(self.batches()).frames}.values())

    def can_answer(self, kind: type[Request[Any]]) -> bool:
        return kind in answer.registry

    def ask(self, request: Request[Answer]) -> Answer:
        replay = Replay(self.reader, self.index, self.at)
        answering: background.Task[Answer] = background.start(lambda: answer(request, replay))
        return answering.result(request.time_limit, FILES_ARE_LATE)

    def close(self) -> None:
        self._closed = True
        self._wake.set()
