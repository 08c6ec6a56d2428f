"""What the top and flame panels share: back-to-back windows of samples, for as long as the panel is open."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from gputui.model.requests import SampleStacks, Target
from gputui.model.stacks import Profile
from gputui.stacks.tally import Tally, waits_for_workers
from gputui.system import formats
from gputui.ui.panels.panel import Owner, Panel, remarks
from gputui.ui.selection import Subject
from gputui.views.spans import Line


class Samples:
    """Profiles come in on the screen's thread, and are added up and read in the background."""

    def __init__(self) -> None:
        self.count = 0
        self._new: deque[Profile] = deque()
        self._tally = Tally()
        self._lock = threading.Lock()

    def add(self, profile: Profile) -> None:
        self._new.append(profile)
        self.count += 1

    @contextmanager
    def tally(self) -> Iterator[Tally]:
        with self._lock:
            while self._new:
                self._tally.add(self._new.popleft())
            yield self._tally


class SamplingPanel(Panel):
    """In a replay it shows the one profile that was recorded nearest to the moment."""

    needs_process = True
    name = ""

    def __init__(self, owner: Owner, subject: Subject, workers: bool = False, idle_too: bool = False) -> None:
        super().__init__(owner, subject)
        self.samples = Samples()
        self.idle_too = idle_too
        self._workers = workers
        self._workers_chosen = False  # by the user, or once for them
        self._paused = self._waiting = self._outdated = False
        self._error: str | None = None
        self._recorded_at: float | None = None

    def tick(self) -> None:
        if not self.owner.feed.live or not (self._error or self._waiting):
            self._sample()

    def _sample(self) -> None:
        assert self.subject.process
        self._outdated = self._waiting
        if self._paused or self._waiting:
            return
        self._waiting = True
        request = SampleStacks(self.subject.host, Target.of(self.subject.process), workers=self._workers)
        self.owner.ask(request, partial(self._done, self.samples), self._failed)

    def _done(self, asked_for: Samples, profile: Profile) -> None:
        self._waiting, self._error = False, None
        if asked_for is self.samples and not self._paused:  # and there has been no reset
            self._add(profile)
            if not self._workers and not self._workers_chosen and waits_for_workers(profile):
                self.do_workers()
                return
        if self.owner.feed.live or self._outdated:
            self._sample()

    def _add(self, profile: Profile) -> None:
        if self.owner.feed.live:
            self.samples.add(profile)
        elif profile.time != self._recorded_at:
            self.samples, self._recorded_at = Samples(), profile.time
            self.samples.add(profile)

    def _failed(self, error: str) -> None:
        self._waiting, self._error = False, error
        if self._outdated:
            self._sample()

    def title(self) -> Line:
        line = self.titled(self.name)
        if self._recorded_at is not None:
            line += remarks(f"recorded at {formats.clock(self._recorded_at)}", style="muted")
        elif self.owner.feed.frozen:
            line += remarks("live, not of the paused moment", style="muted")
        switches = {"with workers": self._workers, "with idle threads": self.idle_too, "paused": self._paused}
        return line + remarks(*(words for words, on in switches.items() if on))

    def status(self, has_samples: bool) -> list[Line]:
        if self._error:
            return self.message(self._error, "warn")
        return [] if has_samples or self._paused else self.message("Sampling…")

    def close(self) -> None:
        self._paused = True

    def do_pause(self) -> None:
        self._paused = not self._paused
        self._sample()

    def do_reset(self) -> None:
        self.samples, self._paused, self._error, self._recorded_at = Samples(), False, None, None
        self._sample()

    def do_workers(self) -> None:
        self._workers, self._workers_chosen = not self._workers, True
        self.do_reset()

    def do_threads(self) -> None:
        self.idle_too = not self.idle_too
