"""Tells the live screen of a stall, judged as the recorder judges one."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from gputui.model.events import Event
from gputui.model.frame import Frame
from gputui.model.source import Source
from gputui.ui.inbox import Inbox

if TYPE_CHECKING:
    from gputui.recording.flight import FlightRecorder


class StallWatch:
    def __init__(self, source: Source, after: float, inbox: Inbox, stalled: Callable[[Event], None]) -> None:
        self._source, self._after, self._inbox, self._stalled = source, after, inbox, stalled
        self._watches: dict[str, FlightRecorder | None] = {}
        self._told: set[tuple[str, int | None]] = set()

    def add(self, frames: Sequence[Frame]) -> None:
        for frame in frames:
            if watch := self._watches.get(frame.host):
                watch.add(frame)
            elif frame.host in self._watches and any(frame.owns(each) and each.gpus for each in frame.processes):
                from gputui.recording.flight import FlightOptions, FlightRecorder  # it would delay the first frame

                self._watches[frame.host] = FlightRecorder(self._source, FlightOptions(self._after, None), self._found)
            else:
                self._watches[frame.host] = None

    def _found(self, message: object) -> None:
        if isinstance(message, Event):
            self._inbox.post(partial(self._take, message))

    def _take(self, event: Event) -> None:
        process = (event.host, event.pid)
        if event.kind == "resume":
            self._told.discard(process)
        elif event.kind == "stall" and process not in self._told:
            self._told.add(process)
            self._stalled(event)
