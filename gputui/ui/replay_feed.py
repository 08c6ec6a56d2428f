"""A recording's frames, with its own controls."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from gputui.model.events import FAULTS
from gputui.model.frame import Frame
from gputui.sources.replay import Batch, ReplaySource
from gputui.system import formats
from gputui.ui.feed import Feed
from gputui.views.spans import Line

SPEEDS = (1, 2, 5, 10, 30, 60, 300)
STEP = 10  # ticks, at normal speed
LABEL_WIDTH = 14


class ReplayFeed(Feed):
    live = False
    scopes = ("Replay",)
    frozen = False
    source: ReplaySource

    def _deliveries(self) -> Iterable[Callable[[], Sequence[Frame]]]:
        return (partial(self._take_batch, batch) for batch in self.source.batches())

    def _take_batch(self, batch: Batch) -> Sequence[Frame]:
        if batch.afresh and batch.frames:
            self._latest = {}
        frames = self._take(batch.frames)
        if self._latest and self.host not in self._latest:
            self.host = next(iter(self._latest))
        self.error = " ".join(self.source.reader.warnings) or None
        return frames

    @property
    def paused(self) -> bool:
        return self.source.paused

    def toggle_pause(self) -> None:
        self.source.control(not self.paused, self.source.speed)

    def do_slower(self) -> None:
        self.do_faster(-1)

    def do_jump(self, digit: str) -> None:
        self.seek(int(digit) / 9)

    def do_faster(self, step: int = 1) -> None:
        self.source.control(False, SPEEDS[min(max(SPEEDS.index(self.source.speed) + step, 0), len(SPEEDS) - 1)])

    def travel(self, direction: int, to_event: bool) -> str | None:
        source = self.source
        if not to_event:
            source.seek(source.at + direction * STEP * source.interval * source.speed)
            return None
        events = source.index.events[::direction]
        found = next((at for at, _ in events if (at - source.at) * direction > source.interval / 2), None)
        if found is None:
            return f"There is no {'later' if direction > 0 else 'earlier'} event."
        source.control(True, source.speed)
        source.seek(found)
        return "; ".join([f"{event.kind}: {event.text}" for at, event in events if abs(at - found) < 1e-3][:3])

    def seek(self, fraction: float) -> None:
        self.source.seek(self.source.start + fraction * (self.source.index.end - self.source.start))

    def badges(self) -> list[str]:
        source = self.source
        state = "PAUSED" if self.paused else "END" if source.at >= source.index.end else f"{source.speed}x"
        return [f"{source.label} {state}", *["READING"] * source.indexing]

    def timeline(self, width: int) -> Line:
        source, moment = self.source, self.moment
        room, length = max(width - 2 * LABEL_WIDTH - 2, 1), max(source.index.end - source.start, 1e-9)

        def cell(at: float) -> int:
            return min(max(int((at - source.start) / length * room), 0), room - 1)

        track = [("━", "accent") if x < cell(source.at) else ("─", "faint") for x in range(room)]
        for at, event in source.index.events:
            if event.kind in FAULTS or track[cell(at)][0] != "!":
                track[cell(at)] = ("!", "bad bold") if event.kind in FAULTS else ("·", "text")
        track[cell(source.at)] = ("█", "accent")
        now = formats.clock(moment.frame.time, "%m-%d %H:%M:%S") if moment else ""
        elapsed = f" {formats.duration(source.at - source.start)}/{formats.duration(length)}"
        return [(f" {now:{LABEL_WIDTH}} ", "bold"), *track, (elapsed, "muted")]
