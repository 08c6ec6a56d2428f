"""Follows the capture that the user started, whether or not its panel is open."""

from collections.abc import Callable
from functools import partial

from gputui.model.captures import Capture, Captures
from gputui.model.requests import ListCaptures
from gputui.ui.work import Runner


class CaptureWatch:
    def __init__(self, runner: Runner, ended: Callable[[], None]) -> None:
        self.host = ""
        self.current: Capture | None = None  # until its result has been seen
        self._runner, self._ended = runner, ended
        self._asking = False

    def tick(self) -> None:
        if not self._asking:
            self._ask(cancel=False)

    def cancel(self) -> None:
        self._ask(cancel=True)

    def _ask(self, cancel: bool) -> None:
        capture = self.current
        if capture and capture.running:
            self._asking = True
            request = ListCaptures(self.host, capture.report if cancel else None)
            self._runner.ask(request, partial(self._listed, capture), partial(self._failed, capture))

    def _listed(self, capture: Capture, listed: Captures) -> None:
        self._asking = False
        if self.current is not capture:
            return
        stem = capture.report.removesuffix(".nsys-rep")
        self.current = next((found for found in listed.captures if found.report.startswith(stem)), capture)
        if not self.current.running:
            self._ended()

    def _failed(self, capture: Capture, error: str) -> None:
        self._listed(capture, Captures((Capture(capture.report, "failed", error=error),)))
