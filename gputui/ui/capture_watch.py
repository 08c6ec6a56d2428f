"""Follows the capture that the user started, whether or not its panel is open."""

from collections.abc import Callable

from gputui.model.captures import Capture, Captures
from gputui.model.requests import Answer, ListCaptures, Request

Ask = Callable[[Request[Answer], Callable[[Answer], None], Callable[[str], None]], None]


class CaptureWatch:
    def __init__(self, ask: "Ask[Captures]", tell: Callable[[str], None]) -> None:
        self.host = ""
        self.current: Capture | None = None  # until its result has been seen
        self.watched = False
        self._ask, self._tell = ask, tell
        self._asking = False

    def tick(self, cancel: bool = False) -> None:
        current = self.current
        if not current or not current.running or (self._asking and not cancel):
            return

        def done(found: Captures) -> None:
            self._asking = False
            stem = current.report.removesuffix(".nsys-rep")
            if self.current is current:
                self.current = next((capture for capture in found.captures if capture.report.startswith(stem)), current)
                if not self.current.running and not self.watched:
                    self._tell("The capture has ended. Press n to see it.")

        def failed(error: str) -> None:
            done(Captures((Capture(current.report, "failed", error=error),)))

        self._asking = True
        self._ask(ListCaptures(self.host, current.report if cancel else None), done, failed)
