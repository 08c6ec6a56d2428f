"""Watches for a few seconds, and says what holds the GPUs back."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from gputui.model.findings import Diagnosis
from gputui.model.frame import Frame
from gputui.model.history import Moment
from gputui.model.requests import ReadFindings, Target
from gputui.model.source import Source
from gputui.system import files, formats
from gputui.ui.keys import SCROLLING
from gputui.ui.panels.panel import Owner, Page, Panel, remarks
from gputui.ui.selection import Subject
from gputui.ui.work import Computed
from gputui.views import glyphs
from gputui.views.findings import diagnosis_lines
from gputui.views.spans import UNLIMITED, Line, as_text

SECONDS, SECONDS_INSIDE = 5.0, 3.5

Judge = Callable[[list[Frame]], Diagnosis]


class WhyPanel(Panel):
    """A rank is judged with all the user's other processes, since the cause is often in another rank."""

    scopes = ("Why", SCROLLING)
    moves_along = False
    opens_over_nodes = True

    def __init__(self, owner: Owner, subject: Subject) -> None:
        super().__init__(owner, subject)
        self._diagnosis = Diagnosis()
        self._watching = False
        self._lines = Computed[list[Line]](owner, [])
        self._frames: dict[tuple[str, float], Frame] = {}
        self._began: float | None = None
        self._error: str | None = None
        self._as_of = 0.0
        self._outdated = False
        self.do_refresh()

    def do_refresh(self) -> None:
        owner, feed = self.owner, self.owner.feed
        if self._began is not None:
            return
        self._began, self._frames, self._error, self._outdated = owner.clock(), {}, None, False
        self._watching = True
        if owner.can_ask(ReadFindings):
            owner.ask(ReadFindings(self.subject.host), self._done, self._failed)
        else:
            owner.run(partial(_sample, feed.source, feed.latest_frames, self.subject), self._sampled, self._failed)

    def tick(self) -> None:
        if self._watching:
            self._frames |= {(frame.host, frame.time): frame for frame in self.owner.feed.latest_frames}

    def after_seek(self) -> None:
        self._outdated = True
        self.do_refresh()

    def _sampled(self, judge: Judge) -> None:
        self.tick()
        self._watching = False
        self.owner.run(partial(judge, list(self._frames.values())), self._done, self._failed)

    def _done(self, diagnosis: Diagnosis) -> None:
        moment = self.owner.feed.moment
        self._watching = False
        self._diagnosis, self._began, self._as_of = diagnosis, None, moment.frame.time if moment else 0
        self._lines = Computed(self.owner, [])
        self.scroll.to(0)
        if self._outdated:
            self.do_refresh()

    def _failed(self, error: str) -> None:
        self._error, self._began, self._watching = error, None, False

    def update(self, moment: Moment) -> None:
        if self._diagnosis.findings:
            self._lines.update(diagnosis_lines, self._diagnosis, self.size.width)

    def title(self) -> Line:
        return self.titled("Why") + remarks(formats.clock(self._as_of) if self._as_of else "", style="muted")

    def draw(self, moment: Moment) -> Page:
        if self._began is not None:
            share = (self.owner.clock() - self._began) / (SECONDS + SECONDS_INSIDE)
            doing = " Watching…" if self._watching else " Measuring inside…"
            return Page([[(" ", ""), *glyphs.bar(share, 20, "accent"), (doing, "bold")]])
        if self._error:
            return Page(self.message(self._error))
        if self._diagnosis.findings:
            return Page(self._lines.value)
        if self.owner.can_ask(ReadFindings):
            return Page(self.message("The recording has no finding near this moment."))
        return Page(self.message("You have no process on a GPU."))

    def exporter(self, moment: Moment) -> Callable[[], str]:
        return partial(_text, self._diagnosis) if self._diagnosis.findings else super().exporter(moment)

    def again(self) -> "WhyPanel":
        self.do_refresh()
        return self

    def do_save(self) -> None:
        diagnosis = self._diagnosis
        self.offer_to_save(f"why-{files.stamp()}.txt", lambda _: _text(diagnosis))


def _sample(source: Source, frames: Sequence[Frame], subject: Subject) -> Judge:
    """Runs in the background. So does the call that it returns, which takes the frames of the same time."""
    # The rules would delay the first frame.
    from gputui.diagnose import gathering
    from gputui.diagnose.engine import diagnose

    process = subject.process
    here = next((frame for frame in frames if frame.host == subject.host), None)
    alone = process is not None and here is not None and not gathering.may_have_peers(here, process)
    subjects = [(subject.host, Target.of(process))] if process and alone else gathering.every_rank(source, frames)
    evidence = gathering.sample(source, subjects, SECONDS)

    def judge(watched: list[Frame]) -> Diagnosis:
        gathering.measure(source, subjects, evidence)
        diagnosis = diagnose(replace(evidence, frames=watched))
        return diagnosis.about({process.pid}) if process and alone else diagnosis

    return judge


def _text(diagnosis: Diagnosis) -> str:
    return as_text(diagnosis_lines(diagnosis, UNLIMITED))
