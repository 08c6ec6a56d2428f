"""Keeps memory tracing on for as long as gputui asks, and tells the recorder what held the card when torch ran out."""

from __future__ import annotations

import sys
import threading
from time import monotonic
from typing import Any

from . import guard, recorder
from .allocator import Allocator
from .memory import History, Snapshots
from .places import FILES
from .steps import Steps
from .tasks import NOT_NOW, TASKS, Task

# A search for the largest batch, and cuDNN's trials, run out many times. Each snapshot pauses the job.
MOST_IN_A_ROW, SECONDS_FOR_EACH = 5, 10.0


class Tracing:
    """It ends by itself unless it is asked for again, so that a killed gputui leaves nothing on."""

    def __init__(self, torch: Any, allocator: Allocator) -> None:
        self._history, self._allocator = History(torch), allocator
        self._until = 0.0
        self._task: Task | None = None
        self.since: float | None = None

    def extend(self, seconds: float) -> None:
        self._until = monotonic() + seconds
        self.tick()

    def tick(self) -> None:
        """On the probe's thread."""
        wanted = monotonic() < self._until
        if wanted != self._history.is_ours and (self._task is None or self._task.done):
            self._task = TASKS.submit(Task(self._start if wanted else self._stop))

    def give_way(self) -> None:
        """On a thread of the job, for a measurement that switches torch's history on and off itself."""
        if self._task is not None and TASKS.cancel(self._task):
            self._task = None
        self._history.stop()

    def _start(self) -> None:
        self._until, until = 0.0, self._until  # after a failure it is not tried at every tick
        if self._allocator.is_safe() and self._history.start_with_state_only():
            self._until, self.since = until, self.since or monotonic()

    def _stop(self) -> None:
        self._history.stop()
        self.since = None


class Observer:
    def __init__(self, torch: Any, steps: Steps, allocator: Allocator, tracing: Tracing) -> None:
        self._torch, self._steps, self._allocator, self._tracing = torch, steps, allocator, tracing
        self._attached = False
        self._rested_at = 0.0

    def attach(self) -> None:
        """On a thread of the job, once it uses CUDA. torch offers no way to detach."""
        if not self._attached and self._torch.cuda._initialized and self._allocator.is_safe():
            self._attached = True
            if recorder.listens():
                self._torch._C._cuda_attach_out_of_memory_observer(self._observe)

    def _observe(self, ordinal: int, requested: int, *_: int) -> None:
        """torch calls it on the thread that allocates, with the allocator unlocked, before it raises its error."""
        try:
            since = self._tracing.since
            traced_for = None if since is None else monotonic() - since
            held = guard.without_dynamo(self._held)
            recorder.tell(ordinal=ordinal, requested=requested, traced_for=traced_for, memory=held)
        except Exception as error:
            guard.swallow(error)

    def _held(self) -> dict[str, Any] | None:
        now = monotonic()
        if self._rested_at - now > (MOST_IN_A_ROW - 1) * SECONDS_FOR_EACH or not self._allocator.is_safe():
            return None
        self._rested_at = max(self._rested_at, now) + SECONDS_FOR_EACH
        FILES.meet(sys._current_frames().get(threading.main_thread().ident or 0))
        snapshots = Snapshots(self._torch, self._steps, self._allocator)
        taken = snapshots.take_last()
        return None if taken is NOT_NOW else snapshots.answer([taken[0]], taken[1])
