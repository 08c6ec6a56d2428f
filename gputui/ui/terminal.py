"""Makes Textual's driver fit for a flaky ssh session."""

import codecs
import os
import select
import signal
import time
from collections.abc import Callable
from functools import partial

from textual.drivers import linux_driver

from gputui import background
from gputui.ui.start import ALTERNATE_SCREEN

GRACE = 1.0


class Driver(linux_driver.LinuxDriver):
    def start_application_mode(self) -> None:
        # A terminal in a legacy encoding sends bytes that are not UTF-8, on which Textual would end.
        lenient = partial(codecs.getincrementaldecoder("utf-8"), errors="replace")
        linux_driver.getincrementaldecoder = lambda _: lenient  # type: ignore[attr-defined]
        super().start_application_mode()  # type: ignore[no-untyped-call]

    def write(self, data: str) -> None:
        if data != ALTERNATE_SCREEN:  # it is already open, and would be wiped
            super().write(data)

    def _enable_mouse_support(self) -> None:
        """Clicks and the wheel only: every movement would cross the network and wake the program."""
        if self._mouse:
            self.write("\x1b[?1000h\x1b[?1006h")
            self.flush()


def on_hang_up(clean_up: Callable[[], None]) -> None:
    """Ends the process when the terminal goes, with or without a SIGHUP. Textual would spin on the dead input."""

    def watch() -> None:
        poller = select.poll()
        poller.register(0, select.POLLHUP)
        poller.poll()
        background.start(clean_up).wait(GRACE)
        os._exit(128 + signal.SIGHUP)

    background.start(watch)


def exit_soon(status: int) -> None:
    """Backs up an orderly exit, which waits for ever on a terminal that takes no output."""

    def wait() -> None:
        time.sleep(3 * GRACE)
        os._exit(status)

    background.start(wait)
