"""Turns frames into a recording. Nothing here waits for the disk."""

import os
import re
import time
from collections import deque
from collections.abc import Callable

from gputui.model.frame import Frame
from gputui.model.source import Source
from gputui.model.wire.lines import Message
from gputui.recording import changes
from gputui.recording.flight import FlightOptions, FlightRecorder
from gputui.recording.scalar_copier import ScalarCopier
from gputui.recording.writer import Writer
from gputui.system import background, files
from gputui.system.errors import Failure

HUNG_AFTER = 10.0


def default_name(host: str, job: str | None = None) -> str:
    job = job or os.environ.get("SLURM_JOB_ID")
    suffix = f"-job{job}" if job else ""
    return re.sub(r"[^\w.-]", "_", f"gputui-{host}-{files.stamp()}{suffix}.jsonl.gz")


class Recorder:
    def __init__(self, source: Source, path: str, options: FlightOptions, report: Callable[[str], None]) -> None:
        """Raises Failure if the file cannot be had. Later failures go to `report`, from any thread."""
        self.failed = False
        self._source, self._options, self._report = source, options, report
        self._hung = f"The file system of {path} is not responding."
        if path == files.STANDARD_STREAM:
            self._hung = "Nothing is reading standard output."
        self._disk = background.Worker("recording")
        try:
            self._writer = self._disk.submit(lambda: Writer(path, source.interval, report)).result(
                HUNG_AFTER, self._hung
            )
        except Failure:
            self._disk.close()
            raise
        self._earlier = dict(self._writer.last_times)
        self._waiting: deque[background.Task[None]] = deque()
        self._last_failure: str | None = None
        self._closed = False
        self._scalars: ScalarCopier | None = None
        self._previous: dict[str, Frame] = {}
        self._flights: dict[str, FlightRecorder] = {}

    @property
    def path(self) -> str:
        """Of the file that is being written now."""
        return self._writer.path

    def add(self, frame: Frame) -> None:
        host, interval = frame.host, self._source.interval
        self.store(frame)
        if host in self._earlier:
            for event in changes.gap(self._earlier.pop(host), frame, interval):
                self.store(event)
        for event in changes.changes(self._previous.get(host), frame, interval):
            self.store(event)
        self._previous[host] = frame
        if self._options.logdir and not self._scalars:
            self._scalars = ScalarCopier(self._source, host, self._options.logdir, self.store, self._report)
        if host not in self._flights:
            self._flights[host] = FlightRecorder(self._source, self._options, self.store)
        self._flights[host].add(frame)
        while self._waiting and self._waiting[0].wait():
            self._waiting.popleft().result()
        if self._disk_hangs():
            self._report_failure(self._hung)

    def store(self, message: Message) -> None:
        if not self._closed and not self._disk_hangs():
            self._waiting.append(self._disk.submit(lambda: self._write(message)))

    def _disk_hangs(self) -> bool:
        oldest = next(iter(self._waiting.copy()), None)
        return oldest is not None and not oldest.wait() and oldest.age > HUNG_AFTER

    def _write(self, message: Message) -> None:
        try:
            self._writer.write(message)
        except Failure as failure:
            self._report_failure(str(failure))

    def _report_failure(self, cause: str) -> None:
        if cause != self._last_failure:
            self._report(f"{cause} Samples are lost until that is mended ({time.strftime('%H:%M:%S')}).")
        self._last_failure, self.failed = cause, True

    def close(self) -> None:
        if self._scalars:
            self._scalars.close()
        self._closed = True
        try:
            self._disk.submit(self._writer.close).result(HUNG_AFTER / 2, self._hung)
        except Failure as failure:
            self._report_failure(str(failure))
        self._disk.close()
