"""Makes Textual's driver fit for a flaky ssh session."""

import codecs
import os
import select
import signal
import time
from collections.abc import Callable
from contextlib import suppress

from textual._xterm_parser import XTermParser
from textual.drivers import linux_driver

from gputui.system import background
from gputui.ui.start import ALTERNATE_SCREEN

GRACE = 1.0
TICK = 0.1


class Driver(linux_driver.LinuxDriver):
    _first_frame_is_up = True
    _interrupter: int | None = None

    def start_application_mode(self) -> None:
        if self._interrupter is None:  # a start in the background gives up, and leaves its pipe for the next
            self._interruption, self._interrupter = os.pipe()
        super().start_application_mode()  # type: ignore[no-untyped-call]
        self._first_frame_is_up = False

    @property
    def _has_terminal(self) -> bool:
        return self._writer_thread is not None and self._writer_thread.is_alive()

    def write(self, data: str) -> None:
        would_wipe = data == ALTERNATE_SCREEN and self._first_frame_is_up
        if self._has_terminal and not would_wipe:
            super().write(data)

    def _sigtstp_application(self, *_: object) -> None:
        self._outside_the_handler(lambda: os.kill(os.getpid(), signal.SIGSTOP))

    def _sigcont_application(self, *_: object) -> None:
        self._outside_the_handler(self.resume_application_mode)

    def _outside_the_handler(self, then: Callable[[], None]) -> None:
        """Gives the terminal back, if it is held, and goes on. Textual's handlers deadlock on an interrupted write."""

        def hand_over() -> None:
            if self._app.is_running and self._app.return_code is None:
                if self._has_terminal:
                    self.suspend_application_mode()
                then()

        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(hand_over)

    def run_input_thread(self) -> None:
        """Textual's own wakes ten times a second, and ends on the bytes of a terminal in a legacy encoding."""
        parser, decode = XTermParser(), codecs.getincrementaldecoder("utf-8")(errors="replace").decode
        sources, typed_at = (self.fileno, self._interruption), 0.0
        while True:
            # Only time tells Esc from the start of another key's sequence.
            ready = select.select(sources, (), (), TICK if time.monotonic() - typed_at < GRACE else None)[0]
            typed = os.read(self.fileno, 4096) if self.fileno in ready else None
            if typed == b"" or self._interruption in ready:
                break
            if typed:
                typed_at = time.monotonic()
            text = decode(typed or b"")
            for message in (*(parser.feed(text) if text else ()), *parser.tick()):
                self.process_message(message)
        os.close(self._interruption)
        time.sleep(TICK)  # reports that are still on their way are then dropped, and do not reach the shell

    def disable_input(self) -> None:
        if self._interrupter is not None:
            os.close(self._interrupter)
            self._interrupter = None
        super().disable_input()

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
