"""Opens the screen. The first frame is painted before Textual is imported, which takes longer than all else."""

import os
import signal
import sys
import termios
import threading
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rich.color import ColorSystem

from gputui.ui.monitor import Monitor
from gputui.ui.painter import Painter

FIRST_FRAME_WAIT = 0.3
ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
ALTERNATE_SCREEN, NORMAL_SCREEN = "\x1b[?1049h", "\x1b[?1049l"


def color_system() -> ColorSystem:
    if os.environ.get("COLORTERM", "").lower() in ("truecolor", "24bit"):
        return ColorSystem.TRUECOLOR
    return ColorSystem.EIGHT_BIT if os.environ.get("TERM", "").endswith(("256color", "kitty")) else ColorSystem.STANDARD


def open_screen(monitor: Monitor, painter: Painter, mouse: bool) -> int:
    """Returns the exit status."""
    os.dup2(1, 2)  # Textual draws on standard error, wherever that was sent
    os.environ["TEXTUAL_DISABLE_KITTY_KEY"] = "1"  # such key reports outlive a dropped connection
    for number in ENDING_SIGNALS:
        signal.signal(number, lambda caught, _: sys.exit(128 + caught))
    with _keys_kept():
        try:
            _paint(monitor, painter)
            from gputui.ui.app import Screen
        except BaseException:
            _write(NORMAL_SCREEN + "\x1b[?25h")
            raise
        screen = Screen(monitor, painter)
        screen.run(mouse=mouse)
    return screen.return_code or 0


@contextmanager
def _keys_kept() -> Iterator[None]:
    """Keys pressed at the first frame wait for Textual, unechoed and unchanged."""
    before, quiet = termios.tcgetattr(0), termios.tcgetattr(0)
    quiet[tty.IFLAG] &= ~termios.ICRNL
    quiet[tty.LFLAG] &= ~(termios.ECHO | termios.ICANON)
    termios.tcsetattr(0, termios.TCSANOW, quiet)
    try:
        yield
    finally:
        with suppress(termios.error):  # the terminal may be gone
            termios.tcsetattr(0, termios.TCSANOW, before)


def _paint(monitor: Monitor, painter: Painter) -> None:
    _write(ALTERNATE_SCREEN + "\x1b[?25l")
    inbox, arrived = monitor.context.inbox, threading.Event()
    inbox.wake = arrived.set
    if not inbox.drain() and arrived.wait(FIRST_FRAME_WAIT):
        inbox.drain()
    width, height = os.get_terminal_size()
    _write(painter.paint(monitor.draw(width or 80, height or 24)))


def _write(text: str) -> None:
    sys.stderr.write(text)
    sys.stderr.flush()
