"""This machine, live."""

import os
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from gputui.model.frame import Frame
from gputui.model.requests import Answer, Reading, Request
from gputui.system import background
from gputui.system.ticks import ticks

if TYPE_CHECKING:
    from gputui.sources.collector import Collector

LONGEST_PATIENCE = 0.5
RATE_GAP = 0.11  # the least time over which the driver gives SM activity
SLURM_WAIT = 1.5
FRESH_FOR = 2.0


class LocalSource:
    warning: str | None = None

    def __init__(self, interval: float = 1.0, host: str | None = None, slurm_every: float | None = None) -> None:
        """With `slurm_every`, frames say which job has which card."""
        self.interval = interval
        self.host = host or os.uname().nodename.partition(".")[0]
        self._jobs = None
        if slurm_every and any(os.path.exists(f"{folder}/squeue") for folder in os.get_exec_path()):
            from gputui.slurm.node import NodeJobs

            self._jobs = NodeJobs(self.host, slurm_every)
        self._closed = threading.Event()
        self._turn = threading.RLock()
        self._started: Collector | None = None
        self._latest: Frame | None = None

    @property
    def _collector(self) -> "Collector":
        """Started on first use: a dump by PID needs no driver."""
        if self._started is None:
            with self._turn:
                from gputui.sources.collector import Collector

                self._started = self._started or Collector(self.host)
        return self._started

    def _frame(self, patience: float | None) -> Frame:
        with self._turn:
            if self._latest:  # rates over a shorter time would be noise
                time.sleep(
                    max(RATE_GAP - abs(time.time() - self._latest.time), 0)
                    if self.interval > RATE_GAP or patience is None
                    else 0
                )
            self._latest = self._collector.frame(patient=patience is None, patience=patience or 0)
            if self._jobs:
                self._latest = self._jobs.annotate(self._latest, SLURM_WAIT if patience is None else 0)
            return self._latest

    def frames(self) -> Iterator[Frame]:
        for _ in ticks(self.interval, self._closed):
            yield self._frame(min(self.interval * 0.8, LONGEST_PATIENCE))

    def snapshot(self, rates: bool = True) -> Frame:
        """One frame in which every card has answered or is known to hang. Rates take a tenth of a second more."""
        frame = self._frame(None)
        return self._frame(None) if rates else frame

    def snapshots(self) -> list[Frame]:
        return [self.snapshot()]

    def _recent(self) -> Frame:
        latest = self._latest
        return latest if latest and abs(time.time() - latest.time) < FRESH_FOR else self._frame(None)

    def can_answer(self, kind: type[Request[Any]]) -> bool:
        from gputui.sources import local_requests

        return kind in local_requests.answer.registry

    def ask(self, request: Request[Answer]) -> Answer:
        from gputui.sources import local_requests  # the first frame does without all that this imports

        machine = local_requests.Machine(self._recent, self._read_gpu)
        answering: background.Task[Answer] = background.start(lambda: local_requests.answer(request, machine))
        return answering.result(request.time_limit, request.late)

    def _read_gpu(self, index: int, groups: tuple[str, ...]) -> dict[str, Reading]:
        return self._collector.driver.details(index, groups)

    def close(self) -> None:
        self._closed.set()
        if self._started:
            self._started.close()
