"""Carries results from background threads to the screen's thread."""

import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from gputui.system import background
from gputui.system.errors import Failure

T = TypeVar("T")

MOST_WAITING = 512  # a terminal that takes no output must not make frames pile up


class Inbox:
    def __init__(self) -> None:
        self.wake: Callable[[], object] = lambda: None
        self.running = 0
        self._waiting: deque[Callable[[], None]] = deque()
        self._room = threading.Semaphore(MOST_WAITING)

    def post(self, action: Callable[[], None]) -> None:
        self._room.acquire()
        self._waiting.append(action)
        self.wake()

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


def reraise(bug: Exception) -> None:
    raise bug
