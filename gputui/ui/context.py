"""What the monitor and its panels share."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from gputui.model.requests import Answer, Request
from gputui.system import files
from gputui.ui.capture_watch import CaptureWatch
from gputui.ui.dialogs import Dialog, Prompt
from gputui.ui.feed import Feed
from gputui.ui.inbox import Inbox

if TYPE_CHECKING:
    from gputui.ui.panels.panel import Panel

NOTICE_LASTS = 8.0


class Notice(NamedTuple):
    text: str
    style: str
    until: float


class Context:
    def __init__(self, feed: Feed, clock: Callable[[], float] = time.monotonic) -> None:
        self.feed = feed
        self.clock = clock
        self.inbox = Inbox()
        self.captures = CaptureWatch(self.ask, self.tell)
        self.show: Callable[[Panel | None], None] = lambda _: None
        self.open_job: Callable[[str], None] = lambda _: None
        self.logdir: str | None = None
        self.dialog: Dialog | None = None
        self.notice: Notice | None = None
        self.copy: Callable[[str], None] = lambda _: None

    def tell(self, text: str, style: str = "good") -> None:
        self.notice = Notice(text, style, self.clock() + NOTICE_LASTS)

    def warn(self, text: str) -> None:
        self.tell(text, "warn")

    def ask(
        self, request: Request[Answer], done: Callable[[Answer], None], failed: Callable[[str], None] | None = None
    ) -> None:
        source = self.feed.source
        self.inbox.run(lambda: source.ask(request), done, failed or self.warn)

    def offer_to_save(self, name: str, text_for: Callable[[str], str], label: str = "Save as") -> None:
        def save(path: str) -> None:
            self.inbox.run(
                lambda: files.create(path, text_for(path)), lambda full: self.tell(f"Saved {full}"), self.warn
            )

        self.dialog = Prompt(label, name, entered=save)
