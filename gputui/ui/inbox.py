"""Carries results from background threads to the screen's thread."""

import socket
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from gputui.system import background
from gputui.system.errors import Failure

T = TypeVar("T")

MOST_WAITING = 512  # a terminal that takes no output must not make frames pile up


class Inbox:
    """It is readable, for `select` or an event loop, once something waits in it."""

    def __init__(self) -> None:
        self.running = 0
        self._waiting: deque[Callable[[], None]] = deque()
        self._room = threading.Semaphore(MOST_WAITING)
        self._reader, self._writer = socket.socketpair()
        self._reader.setblocking(False)
        self._writer.setblocking(False)

    def fileno(self) -> int:
        return self._reader.fileno()

    def post(self, action: Callable[[], None]) -> None:
        self._room.acquire()
        self._waiting.append(action)
        with suppress(OSError):  # it is full, and so readable already, or closed
            self._writer.send(b"\0")

    def acknowledge(self) -> None:
        """Makes it unreadable until the next post."""
        with suppress(BlockingIOError):
            self._reader.recv(MOST_WAITING)

    def drain(self) -> bool:
        """Runs what is waiting, and says whether anything was."""
        count = len(self._waiting)
        for _ in range(count):
            self._room.release()
            self._waiting.popleft()()
        return count > 0

    def run(self, call: Callable[[], T], done: Callable[[T], None], failed: Callable[[str], None]) -> None:
        """Calls `call` in the background, and then one of the other two on the screen's thread."""

        def finish(outcome: Callable[[], None]) -> None:
            self.running -= 1
            outcome()

        def work() -> None:
            try:
                outcome = partial(done, call())
            except Failure as failure:
                outcome = partial(failed, str(failure))
            except Exception as bug:
                outcome = partial(reraise, bug)
            self.post(partial(finish, outcome))

        self.running += 1
        try:
            background.start(work)
        except background.NoThread as failure:
            self.post(partial(finish, partial(failed, str(failure))))

    def close(self) -> None:
        self._writer.close()
        self._reader.close()


def reraise(bug: Exception) -> None:
    raise bug
