"""Where in a recording each moment is, found without decoding its frames."""

import re
from bisect import bisect_right
from dataclasses import replace
from typing import NamedTuple

from gputui.model.events import Event
from gputui.model.wire.lines import NAMES, Decoder, Header
from gputui.recording.container import Position
from gputui.recording.reader import Reader

_START = re.compile(rb'\{"type":"(\w+)","host":"(?:[^"\\]|\\.)*","time":(\d{1,12}(?:\.\d+)?)[,}]')
BACKWARDS = 2.0  # hosts' clocks differ a little; more than this is a jump


class Part(NamedTuple):
    """What lies between two headers. Its times plus `shift` never go back, even if the clock did."""

    start: float
    shift: float
    position: Position


class Mark(NamedTuple):
    """A line that is not a frame."""

    at: float
    type: str
    position: Position


class Index:
    def __init__(self, reader: Reader) -> None:
        self.parts: list[Part] = []
        self.marks: list[Mark] = []
        self.events: list[tuple[float, Event]] = []  # without their dumps
        self.end = 0.0
        self._reader = reader
        self._header = Position()
        self._last: Position | None = None
        self._shift = 0.0

    def extend(self) -> None:
        """Takes in what has been written since the last call."""
        for position, line in self._reader.lines(self._last or Position()):
            if self._last and position <= self._last:
                continue
            found = _START.match(line) if line.endswith(b"}") else None
            kind, time = (found[1].decode(), float(found[2])) if found else ("", 0.0)
            if kind in ("", "event"):
                message = self._reader.decode(Decoder(), line)
                if message is None:
                    continue
                if isinstance(message, Header):
                    self._header, self._last = position, position
                    continue
                kind, time = NAMES[type(message)], message.time
                if isinstance(message, Event):
                    self.events.append((time + self._shift, replace(message, dumps=())))
                    kind = "dumps" if message.dumps else ""
            self._last = position
            if kind == "frame":
                self._add_frame(time)
            elif kind:
                self.marks.append(Mark(time + self._shift, kind, position))

    def _add_frame(self, time: float) -> None:
        if not self.parts or self.parts[-1].position != self._header:
            if self.parts and time + self._shift < self.end - BACKWARDS:
                self._shift = self.end + self._reader.interval - time
            self.parts.append(
                Part(max(time + self._shift, self.parts[-1].start if self.parts else 0), self._shift, self._header)
            )
        self.end = max(self.end, time + self._shift)

    def part_at(self, at: float) -> int:
        return max(bisect_right(self.parts, at, key=lambda part: part.start) - 1, 0)

    def nearest(self, kind: str, at: float) -> list[Mark]:
        return sorted((mark for mark in self.marks if mark.type == kind), key=lambda mark: abs(mark.at - at))
