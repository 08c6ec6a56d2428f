"""Watches for a few seconds, and says what holds the GPUs back."""

from dataclasses import replace

from gputui.model.findings import Finding
from gputui.model.frame import Frame
from gputui.model.history import Moment
from gputui.model.requests import ReadFindings, Target
from gputui.system import files, formats
from gputui.ui.context import Context
from gputui.ui.cursor import Subject
from gputui.ui.keys import SCROLLING
from gputui.ui.panels.panel import ScrollingPanel
from gputui.views import glyphs
from gputui.views.findings import finding_lines
from gputui.views.spans import UNLIMITED, Line, as_text, wrap

SECONDS = 5.0


class WhyPanel(ScrollingPanel):
    """A rank is judged with all the user's other processes, since the cause is often in another rank."""

    scopes = ("Why", SCROLLING)
    moves_along = False
    opens_over_nodes = True

    def __init__(self, context: Context, subject: Subject) -> None:
        super().__init__(context, subject)
        self._findings: list[Finding] = []
        self._frames: dict[tuple[str, float], Frame] = {}
        self._began: float | None = None
        self._error: str | None = None
        self._as_of = 0.0
        self.do_refresh()

    def title(self) -> Line:
        return [*self.titled("Why"), (f" · {formats.clock(self._as_of)}" if self._as_of else "", "muted")]

    def do_refresh(self) -> None:
        from gputui.diagnose import gathering
        from gputui.diagnose.engine import diagnose
        from gputui.diagnose.scene import Evidence

        context, process = self.context, self.subject.process
        if self._began is not None:
            return
        self._began, self._frames, self._error = context.clock(), {}, None
        if not context.feed.live:
            context.ask(ReadFindings(self.subject.host), self._done, self._failed)
            return
        source, frames = context.feed.source, context.feed.latest_frames
        here = [frame for frame in frames if frame.host == self.subject.host]
        alone = [(f.host, Target.of(process)) for f in here if process and not gathering.may_have_peers(f, process)]

        def judge(evidence: Evidence) -> None:
            self.tick()
            findings = diagnose(replace(evidence, frames=list(self._frames.values())))
            self._done([finding for finding in findings if not alone or alone[0][1].pid in finding.pids])

        context.inbox.run(
            lambda: gathering.sample(source, alone or gathering.every_rank(source, frames), SECONDS),
            judge,
            self._failed,
        )

    def _done(self, findings: list[Finding]) -> None:
        moment = self.context.feed.moment
        self._findings, self._began, self._as_of, self.top = findings, None, moment.frame.time if moment else 0, 0

    def _failed(self, error: str) -> None:
        self._error, self._began = error, None

    def tick(self) -> None:
        if self._began is not None:
            self._frames |= {(frame.host, frame.time): frame for frame in self.context.feed.latest_frames}

    def lines(self, moment: Moment, width: int) -> list[Line]:
        if self._began is not None:
            share = (self.context.clock() - self._began) / SECONDS
            return [[(" ", ""), *glyphs.bar(share, 20, "accent"), (" Watching…", "bold")]]
        nothing = (
            "You have no process on a GPU."
            if self.context.feed.live
            else "The recording has no finding near this moment."
        )
        return (
            finding_lines(self._findings, width)
            if self._findings and not self._error
            else wrap(self._error or nothing, width, "muted")
        )

    def again(self) -> "WhyPanel":
        self.do_refresh()
        return self

    def do_save(self) -> None:
        text = as_text(finding_lines(self._findings, UNLIMITED))
        self.context.offer_to_save(f"why-{files.stamp()}.txt", lambda _: text)
