"""One source's frames, kept by host, and the way back through them."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from gputui.diagnose.flags import Flags
from gputui.gpu.selection import narrow
from gputui.model.events import Event
from gputui.model.frame import Frame
from gputui.model.history import History, Moment
from gputui.model.source import Source
from gputui.recording.changes import changes
from gputui.system import background, formats
from gputui.system.errors import Failure
from gputui.ui.inbox import Inbox, reraise
from gputui.views.spans import Line

KEEP_EVERY = 5  # ticks
MOST_KEPT = 360
MOST_KEPT_ROWS = 6000  # cards and processes in all kept frames, which is what they cost in memory

Arrived = Callable[["Feed", Sequence[Frame]], None]


class Kept(NamedTuple):
    moments: dict[str, Moment]
    events: list[Event]
    rows: int


class Feed:
    live = True
    scopes: tuple[str, ...] = ()

    def __init__(self, source: Source, ids: Sequence[str] = ()) -> None:
        self.source = source
        self.host: str | None = None
        self.error: str | None = None
        self._ids = ids
        self._latest: dict[str, Moment] = {}
        self._flags: dict[str, Flags] = {}
        self._held: dict[str, Moment] | None = None
        self._kept: deque[Kept] = deque()
        self._kept_rows = 0
        self._events: list[Event] = []

    def _deliveries(self) -> Iterable[Callable[[], Sequence[Frame]]]:
        """Runs in the background; what it yields runs on the screen's thread."""
        return (partial(self._take, [frame]) for frame in self.source.frames())

    def start(self, inbox: Inbox, arrived: Arrived) -> None:
        def deliver(take: Callable[[], Sequence[Frame]]) -> None:
            arrived(self, take())

        def pump() -> None:
            try:
                for take in self._deliveries():
                    inbox.post(partial(deliver, take))
            except Failure as failure:
                inbox.post(partial(setattr, self, "error", str(failure)))
            except Exception as bug:
                inbox.post(partial(reraise, bug))

        background.start(pump)

    def _take(self, frames: Sequence[Frame]) -> Sequence[Frame]:
        frames = [narrow(frame, self._ids) for frame in frames]
        for frame in frames:
            before = self._latest.get(frame.host)
            history = before.history if before else History(self.source.interval)
            flags = self._flags[frame.host] = self._flags[frame.host] if before else Flags()
            if self.live or frames[-1].time - frame.time < 60:  # a seek reads much further back, for the charts
                flags.add(frame)
            moment = self._latest[frame.host] = history.add(frame)._replace(words=flags.words)
            self.host = self.host or frame.host
            if self.live:
                self._events += changes(before.frame if before else None, frame, self.source.interval)
                if frame.host == self.host and (self._events or moment.slot % KEEP_EVERY == 1):
                    self._keep()
        return frames

    def _keep(self) -> None:
        rows = sum(len(moment.frame.gpus) + len(moment.frame.processes) for moment in self._latest.values())
        self._kept.append(Kept(dict(self._latest), self._events[:3], rows))
        self._events, self._kept_rows = [], self._kept_rows + rows
        while len(self._kept) > MOST_KEPT or (self._kept_rows > MOST_KEPT_ROWS and len(self._kept) > 2):
            self._kept_rows -= self._kept.popleft().rows

    @property
    def moments(self) -> dict[str, Moment]:
        return self._held or self._latest

    @property
    def moment(self) -> Moment | None:
        return self.moments.get(self.host or "")

    @property
    def latest_frames(self) -> list[Frame]:
        return [moment.frame for moment in self._latest.values()]

    @property
    def hosts(self) -> list[str]:
        return list(self._latest)

    @property
    def paused(self) -> bool:
        return self._held is not None

    @property
    def frozen(self) -> bool:
        """Whether frames that arrive are kept from view."""
        return self.paused

    def toggle_pause(self) -> None:
        """History goes on filling, so a pause leaves no gap."""
        self._held = None if self._held else dict(self._latest) or None

    def travel(self, direction: int, to_event: bool) -> str | None:
        """Returns what to tell the user. Going forward past the last kept moment is going live."""
        if (now := self.moment) is None:
            return None
        ahead = (kept for kept in list(self._kept)[::direction] if kept.events or not to_event)
        slots = ((kept, kept.moments[now.frame.host].slot) for kept in ahead if now.frame.host in kept.moments)
        found = next((kept for kept, slot in slots if (slot - now.slot) * direction > 0), None)
        if found:
            self._held = found.moments
            return "; ".join(event.text for event in found.events) or None
        if direction > 0:
            self._held = None
            return None
        return "There is no earlier event." if to_event else "This is as far back as the screen keeps. Record with l."

    def badges(self) -> list[str]:
        moment = self.moment
        return [f"PAUSED {formats.clock(moment.frame.time)}"] if moment and self.paused else []

    def timeline(self, width: int) -> Line:
        return []

    def seek(self, fraction: float) -> None: ...
