"""Copies a LOGDIR's new points into a recording."""

import os
import threading
from collections.abc import Callable

from gputui.model.requests import TailScalars
from gputui.model.source import Source
from gputui.model.wire.lines import Message
from gputui.system import background
from gputui.system.errors import Failure

POLL = 2.0
LAST_WAIT = 3.0


class ScalarCopier:
    def __init__(
        self, source: Source, host: str, folder: str, store: Callable[[Message], None], report: Callable[[str], None]
    ) -> None:
        self._source, self._store, self._report = source, store, report
        self._request = TailScalars(host, folder, os.urandom(8).hex())
        self._closing = threading.Event()
        self._task = background.start(self._copy)

    def _copy(self) -> None:
        told, last = None, False
        while not last:
            last = self._closing.is_set()
            try:
                if (update := self._source.ask(self._request)).series:
                    self._store(update)
            except Failure as failure:
                if str(failure) != told:
                    told = str(failure)
                    self._report(told)
            self._closing.wait(POLL)

    def close(self) -> None:
        """After one last read, since writers flush as they end."""
        self._closing.set()
        self._task.wait(LAST_WAIT)
