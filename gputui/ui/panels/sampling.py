"""What the top and flame panels share: back-to-back windows of samples, for as long as the panel is open."""

from gputui.model.requests import SampleStacks, Target
from gputui.model.stacks import Profile
from gputui.stacks.tally import Tally
from gputui.ui.context import Context
from gputui.ui.cursor import Subject
from gputui.ui.panels.panel import Panel
from gputui.views import top
from gputui.views.spans import Line, wrap


class SamplingPanel(Panel):
    needs_process = True
    name = ""

    def __init__(self, context: Context, subject: Subject, workers: bool = False) -> None:
        super().__init__(context, subject)
        self.tally = Tally()
        self.idle_too = False
        self._workers = workers
        self._paused = self._waiting = False
        self._error: str | None = None
        self._sample()

    def _sample(self) -> None:
        if self._paused or self._waiting:
            return
        assert self.subject.process
        tally = self.tally

        def done(profile: Profile) -> None:
            self._waiting = False
            if not self._paused:
                tally.add(profile)  # after a reset, this is the old tally
            if self.context.feed.live or tally is not self.tally:
                self._sample()

        def failed(error: str) -> None:
            self._waiting, self._error = False, error

        self._waiting, self._error = True, None
        request = SampleStacks(self.subject.host, Target.of(self.subject.process), workers=self._workers)
        self.context.ask(request, done, failed)

    def title(self) -> Line:
        notes = (("with workers", self._workers), ("with idle threads", self.idle_too), ("paused", self._paused))
        return [*self.titled(self.name), *((f" · {note}", "warn") for note, on in notes if on)]

    def note(self) -> Line:
        return top.summary(self.tally, self.idle_too) if self.tally.seconds else []

    def remarks(self, width: int) -> list[Line]:
        if self._error:
            return wrap(self._error, min(width, 120), "warn")
        return [] if self.tally.samples() or self._paused else [[(" Sampling…", "muted")]]

    def close(self) -> None:
        self._paused = True

    def do_pause(self) -> None:
        self._paused = not self._paused
        self._sample()

    def do_reset(self) -> None:
        self.tally, self._paused = Tally(), False
        self._sample()

    def do_workers(self) -> None:
        self._workers = not self._workers
        self.do_reset()

    def do_threads(self) -> None:
        self.idle_too = not self.idle_too
