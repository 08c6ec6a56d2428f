"""Starts a capture, shows its progress, and lists the earlier ones."""

import time
from functools import partial

from gputui.model.captures import Capture, Captures, CaptureSummary
from gputui.model.history import Moment
from gputui.model.requests import LaunchCapture, ListCaptures, ReadCapture, StartCapture, Target
from gputui.system import formats
from gputui.ui.keys import SCROLLING
from gputui.ui.panels.capture_form import SECONDS, capture_form
from gputui.ui.panels.capture_results import CaptureResults
from gputui.ui.panels.lines import LinesPanel
from gputui.ui.panels.panel import ListPanel, Owner, Page
from gputui.ui.selection import Subject
from gputui.ui.work import Query
from gputui.views import capture, glyphs
from gputui.views.spans import Line, wrap


class CapturesPanel(ListPanel):
    scopes = ("Captures", SCROLLING)
    moves_along = False
    shows_captures = True

    def __init__(self, owner: Owner, subject: Subject, capture_now: bool = True) -> None:
        super().__init__(owner, subject)
        self._watch = owner.captures
        self._listed = Query[Captures](owner)
        self._busy = self._error = ""
        self._open = True
        process = subject.process
        if not owner.can_ask(ListCaptures):  # a recording, which holds the summary itself
            self._read(subject.host, "")
        elif capture_now and process and process.armed and not self._watch.current:
            self._start(StartCapture(subject.host, Target.of(process), SECONDS))

    def tick(self) -> None:
        if self.owner.can_ask(ListCaptures):
            self._listed.ask(ListCaptures(self.subject.host))
        current = self._watch.current
        if current and not current.running:
            self._watch.current = None
            if current.stage == "done":
                self._read(self._watch.host, current.report)
            else:
                self._error = current.error or "The capture was cancelled."

    def _start(self, request: StartCapture | LaunchCapture) -> None:
        def started(found: Capture) -> None:
            self._busy, self._watch.host, self._watch.current = "", request.host, found

        self._busy, self._error = "Starting…", ""
        self.owner.ask(request, started, self._failed)

    def _read(self, host: str, report: str) -> None:
        def done(summary: CaptureSummary) -> None:
            if self._open:
                listing = partial(CapturesPanel, self.owner, self.subject, capture_now=False)
                self.owner.show(CaptureResults(self.owner, self.subject, summary, listing))

        self._busy, self._error = "Reading the report…", ""
        self.owner.ask(ReadCapture(host, report), done, self._failed)

    def _failed(self, error: str) -> None:
        self._busy, self._error = "", error

    @property
    def _earlier(self) -> list[Capture]:
        return [found for found in (self._listed.answer or Captures()).captures if found.stage == "done"]

    def count(self) -> int:
        return len(self._earlier)

    def title(self) -> Line:
        return self.titled("Nsys")

    def draw(self, moment: Moment) -> Page:
        rows: list[Line] = [
            [(" ", ""), (formats.clock(found.since, " %b %d %H:%M  "), "muted"), (found.report, "")]
            for found in self._earlier
        ]
        if not rows:
            return Page(self._status())
        heading = [*self._status(), [], [(" Earlier captures", "bold")]]
        return Page(rows, heading, selected=self.selected, highlight=True)

    def _status(self) -> list[Line]:
        current, process, width = self._watch.current, self.subject.process, self.size.width
        if current and current.running:
            return [_progress(current, time.time())]
        if self._busy:
            return self.message(self._busy)
        if self._error:
            return self.message(self._error, "warn")
        if process is None:
            return self.message("Select an armed job, and press n to capture it.")
        if process.armed:
            return self.message("Press n to capture this job.")
        return [
            *wrap("Press N for its kernels, through torch's profiler. That pauses the job for about a second.", width),
            *wrap("nsys cannot attach to a process that it did not start. Next time, start the job armed:", width),
            *wrap(f"gputui run --nsys -- {formats.command(process.command)}", width, "accent", "   ")[:2],
            *wrap("Or press c to launch a new capture of any command.", width),
        ]

    def activate(self, row: int) -> None:
        self._read(self.subject.host, self._earlier[row].report)

    def do_launch(self) -> None:
        moment = self.owner.feed.moment
        if self._watch.current or self._busy:
            self.owner.warn("One capture is already running.")
        elif not self.owner.can_ask(LaunchCapture):
            self.owner.warn("A job can be launched only on the machine that gputui runs on, and watches live.")
        elif moment:
            self.owner.open_dialog(capture_form(self.owner, moment.frame, self._start))

    def do_kernels(self) -> None:
        if self.subject.process:
            self.owner.show(LinesPanel(self.owner, self.subject, kernels=True))
        else:
            self.owner.warn("Select a process first, with ↑ and ↓.")

    def do_cancel(self) -> None:
        self._watch.cancel()

    def again(self) -> "CapturesPanel":
        if self._busy or self._watch.current:
            return self
        return CapturesPanel(self.owner, self.subject)

    def close(self) -> None:
        self._open = False


def _progress(running: Capture, now: float) -> Line:
    share = (now - running.since) / running.seconds if running.seconds else 1
    return [
        (" ", ""),
        *glyphs.bar(share, 20, "accent"),
        (f" {capture.progress(running, now)}", "bold"),
        ("  Esc leaves it running; X cancels.", "muted"),
    ]
