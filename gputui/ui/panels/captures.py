"""Starts a capture, shows its progress, and lists the earlier ones."""

import time
from functools import partial

from gputui.model.captures import Capture, Captures, CaptureSummary
from gputui.model.history import Moment
from gputui.model.requests import LaunchCapture, ListCaptures, ReadCapture, StartCapture, Target
from gputui.system import formats
from gputui.ui.capture_form import SECONDS, CaptureForm
from gputui.ui.context import Context
from gputui.ui.cursor import Subject
from gputui.ui.keys import SCROLLING
from gputui.ui.panels.capture_results import CaptureResults
from gputui.ui.panels.panel import ListPanel, Query
from gputui.views import capture, glyphs
from gputui.views.spans import Line, wrap
from gputui.views.table import highlighted


class CapturesPanel(ListPanel):
    scopes = ("Captures", SCROLLING)
    moves_along = False

    def __init__(self, context: Context, subject: Subject, capture_now: bool = True) -> None:
        super().__init__(context, subject)
        self._watch = context.captures
        self._listed = Query[Captures](context)
        self._busy = self._error = ""
        self._open = self._watch.watched = True
        process = subject.process
        if not context.feed.live:
            self._read("")
        elif capture_now and process and process.armed and not self._watch.current:
            self._start(StartCapture(subject.host, Target.of(process), SECONDS))

    def title(self) -> Line:
        return self.titled("Nsys")

    def _start(self, request: StartCapture | LaunchCapture) -> None:
        def started(found: Capture) -> None:
            self._busy, self._watch.host, self._watch.current = "", request.host, found

        self._busy, self._error = "Starting…", ""
        self.context.ask(request, started, self._failed)

    def _failed(self, error: str) -> None:
        self._busy, self._error = "", error

    def _read(self, report: str, host: str = "") -> None:
        def done(summary: CaptureSummary) -> None:
            if self._open:
                listing = partial(CapturesPanel, self.context, self.subject, capture_now=False)
                self.context.show(CaptureResults(self.context, self.subject, summary, listing))

        self._busy, self._error = "Reading the report…", ""
        self.context.ask(ReadCapture(host or self.subject.host, report), done, self._failed)

    def tick(self) -> None:
        if self.context.feed.live:
            self._listed.ask(ListCaptures(self.subject.host))

    @property
    def _earlier(self) -> list[Capture]:
        return [found for found in (self._listed.answer or Captures()).captures if found.stage == "done"]

    def _status(self, width: int) -> list[Line]:
        current, process = self._watch.current, self.subject.process
        if current and not current.running:
            self._watch.current, self._error = None, current.error or "The capture was cancelled."
            if current.stage == "done":
                self._read(current.report, self._watch.host)
        elif current:
            share = (time.time() - current.since) / current.seconds if current.seconds else 1
            note = "  Esc leaves it running; X cancels."
            return [
                [
                    (" ", ""),
                    *glyphs.bar(share, 20, "accent"),
                    (f" {capture.progress(current, time.time())}", "bold"),
                    (note, "muted"),
                ]
            ]
        if self._busy or self._error:
            return wrap(self._busy or self._error, min(width, 120), "muted" if self._busy else "warn")
        if process is None or process.armed:
            return wrap(
                "Press n to capture this job." if process else "Select an armed job, and press n to capture it.",
                width,
                "muted",
            )
        return [
            *wrap("nsys cannot attach to a process that it did not start. Next time, start the job armed:", width),
            *wrap(f"gputui run --nsys -- {formats.command(process.command)}", width, "accent", "   ")[:2],
            *wrap("Or press c to launch a new capture of any command.", width),
        ]

    def draw(self, moment: Moment, width: int, height: int) -> list[Line]:
        lines = self._status(width)
        if earlier := self._earlier:
            lines += [[], [(" Earlier captures", "bold")]]
            shown = self.visible(len(earlier), height - len(lines))
            for at, found in list(enumerate(earlier))[shown.top : shown.stop]:
                line = [(" ", ""), (formats.clock(found.since, " %b %d %H:%M  "), "muted"), (found.report, "")]
                lines.append(highlighted(line, width) if at == self.selected else line)
        return lines

    def do_open(self) -> None:
        for found in self._earlier[self.selected :][:1]:
            self._read(found.report)

    def do_launch(self) -> None:
        moment = self.context.feed.moment
        if self._watch.current or self._busy:
            self.context.warn("One capture is already running.")
        elif moment and self.context.feed.live:
            CaptureForm(self.context, moment.frame, self._start)

    def do_cancel(self) -> None:
        self._watch.tick(cancel=True)

    def again(self) -> "CapturesPanel":
        if self._busy or self._watch.current:
            return self
        self.close()
        return CapturesPanel(self.context, self.subject)

    def close(self) -> None:
        self._watch.watched, self._open = self._watch.watched and not self._open, False
