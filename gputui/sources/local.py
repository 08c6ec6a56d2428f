"""This machine, live."""

import threading
import time
from collections.abc import Iterator
from typing import Any

from gputui import background
from gputui.collect.collector import Collector
from gputui.collect.gpm import SHORTEST_GAP
from gputui.errors import Failure
from gputui.model import Frame
from gputui.requests import Answer, GpuDetails, ReadEnvironment, ReadGpu, ReadProcess, Request, SendSignal
from gputui.ticks import ticks

LONGEST_PATIENCE = 0.5
PROCESS_DEADLINE = 3.0


class LocalSource:
    label: str | None = None

    def __init__(self, interval: float = 1.0) -> None:
        self.interval = interval
        self._collector = Collector()
        self._closed = threading.Event()

    def frames(self) -> Iterator[Frame]:
        for _ in ticks(self.interval, self._closed):
            yield self._collector.frame(patient=False, patience=min(self.interval * 0.8, LONGEST_PATIENCE))

    def snapshot(self, rates: bool = True) -> Frame:
        """One frame in which every card has answered or is known to hang. Rates take a tenth of a second more."""
        frame = self._collector.frame(patient=True, patience=0)
        if not rates:
            return frame
        time.sleep(max(SHORTEST_GAP - abs(time.time() - frame.time), 0))
        return self._collector.frame(patient=True, patience=0)

    def ask(self, request: Request[Answer]) -> Answer:
        answer: Answer = self._answer(request)
        return answer

    def close(self) -> None:
        self._closed.set()
        self._collector.close()

    def _answer(self, request: Request[Any]) -> Any:
        if isinstance(request, ReadGpu):
            readings = self._collector.driver.details(request.gpu, request.groups)
            return GpuDetails(self._collector.host, round(time.time(), 3), request.gpu, readings)
        late = "The process does not answer: it may be stuck in the kernel, waiting for a disk or the network."
        return background.start(lambda: _act_on_process(request)).result(PROCESS_DEADLINE, late)


def _act_on_process(request: Request[Any]) -> Any:
    from gputui.collect import targets  # brings in psutil, which frames do without

    match request:
        case ReadProcess():
            return targets.read_details(request.target)
        case ReadEnvironment():
            return targets.read_environment(request.target)
        case SendSignal():
            return targets.send_signal(request.target, request.signal)
    raise Failure(f"This gputui does not know the request {type(request).__name__}.")
