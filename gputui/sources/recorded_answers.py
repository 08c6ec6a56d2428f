"""A recording's answer to each request: what it holds nearest to a moment."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, singledispatch
from typing import TYPE_CHECKING, Any, TypeVar

from gputui.diagnose.recorded import RecordingDiagnosis
from gputui.model import requests
from gputui.model.captures import CaptureSummary
from gputui.model.findings import Diagnosis, Finding
from gputui.model.frame import Frame
from gputui.model.probe import Facts, Lines, Memory
from gputui.model.requests import Answer, GpuDetails, Request
from gputui.model.series import Logdirs, Scalars, ScalarUpdate
from gputui.model.stacks import Dumps, Profile
from gputui.model.wire.lines import Decoder
from gputui.recording.index import Index
from gputui.recording.reader import Reader
from gputui.system.errors import Failure

if TYPE_CHECKING:
    from gputui.scalars.store import Store

Measured = TypeVar("Measured", Lines, Memory, Facts)

MOST_TRIED = 200
AROUND = 70.0  # seconds: a little over the time between stack samples
NEEDS_LIVE = "This is a recording: that needs the live process."


@dataclass(frozen=True)
class Replay:
    """A recording, and the moment that is being shown."""

    reader: Reader
    index: Index
    at: float

    @property
    def now(self) -> float:
        """By the recorded clock, which may have jumped."""
        return self.at - self.index.parts[self.index.part_at(self.at)].shift

    def nearest(self, request: Request[Answer], any_host: bool = False) -> Iterator[Answer]:
        """The recorded answers to this kind of request, nearest first."""
        for mark in self.index.nearest(request.recorded_as or "", self.at)[:MOST_TRIED]:
            message: Any = self.reader.message_at(mark.position)
            if message and (any_host or message.host == request.host):
                yield message


@singledispatch
def answer(_request: Request[Any], _replay: Replay) -> Any:
    raise Failure(NEEDS_LIVE)


@answer.register
def _read_gpu(request: requests.ReadGpu, replay: Replay) -> GpuDetails:
    of_gpu = (details for details in replay.nearest(request) if details.gpu == request.gpu)
    return next(of_gpu, GpuDetails(request.host, replay.at, request.gpu))


@answer.register
def _dump_stacks(request: requests.DumpStacks, replay: Replay) -> Dumps:
    pids = {target.pid for target in request.targets}
    for found in replay.nearest(request):  # a stall's Event is among them
        if not pids:
            return Dumps(request.host, found.time, found.dumps)
        if dumps := tuple(replace(dump, worker_of=None) for dump in found.dumps if dump.pid in pids):
            return Dumps(request.host, found.time, dumps)
    raise Failure("The recording has no stack of this process." if pids else "The recording has no stacks.")


@answer.register
def _sample_stacks(request: requests.SampleStacks, replay: Replay) -> Profile:
    for profile in replay.nearest(request):
        if profile.pid == request.target.pid:
            threads = (thread for thread in profile.threads if request.workers or not thread.worker)
            return replace(profile, threads=tuple(threads))
    raise Failure("The recording has no profile of this process. Press d for its nearest stack.")


def _of_process(answers: Iterator[Measured], target: requests.Target, what: str) -> Measured:
    for found in answers:
        if found.pid == target.pid:
            return found
    raise Failure(f"The recording has no {what} for this process. `gputui why --save` keeps that.")


@answer.register
def _measure_lines(request: requests.MeasureLines, replay: Replay) -> Lines:
    return _of_process(replay.nearest(request), request.target, "time by line")


@answer.register
def _measure_memory(request: requests.MeasureMemory, replay: Replay) -> Memory:
    return _of_process(replay.nearest(request), request.target, "memory by line")


@answer.register
def _read_facts(request: requests.ReadFacts, replay: Replay) -> Facts:
    return _of_process(replay.nearest(request), request.target, "settings")


@answer.register
def _read_capture(request: requests.ReadCapture, replay: Replay) -> CaptureSummary:
    if capture := next(replay.nearest(request, any_host=True), None):
        return capture
    if replay.index.nearest("capture", replay.at):
        raise Failure("The recording's capture is damaged, and cannot be shown.")
    raise Failure(NEEDS_LIVE)


def _count_scalar_lines(index: Index) -> int:
    if count := sum(mark.type == "scalars" for mark in index.marks):
        return count
    raise Failure("The recording has no scalars. Record with --logdir DIR to keep them.")


@lru_cache(1)
def _scalar_store(reader: Reader, index: Index, _lines: int) -> "Store":
    """`_lines` makes it read again when the recording has grown."""
    from gputui.scalars.store import Store  # NumPy: 100 ms and 13 MiB

    store, first = Store(), next(mark for mark in index.marks if mark.type == "scalars")
    for _, line in reader.lines(first.position):
        if b'"scalars"' in line[:24] and isinstance(update := reader.decode(Decoder(), line), ScalarUpdate):
            for new in update.series:
                store.add_recorded(new)
    return store


@answer.register
def _find_logdirs(_request: requests.FindLogdirs, replay: Replay) -> Logdirs:
    _count_scalar_lines(replay.index)
    return Logdirs("recorded")


@answer.register
def _read_scalars(request: requests.ReadScalars, replay: Replay) -> Scalars:
    from gputui.scalars.views import look  # NumPy

    store = _scalar_store(replay.reader, replay.index, _count_scalar_lines(replay.index))
    until = math.inf if replay.at >= replay.index.end else replay.now
    return replace(look(store, request.folder, request.view, until), time=replay.now)


@answer.register
def _read_findings(_request: requests.ReadFindings, replay: Replay) -> Diagnosis:
    reader, index, at = replay.reader, replay.index, replay.at
    now, diagnosis = replay.now, RecordingDiagnosis()
    # A long stall is stored ever more seldom, so the reading goes on to the next one.
    stalls = [
        when for when, event in index.events if event.kind == "stall" and when - (event.seconds or 0) <= at + AROUND
    ]
    nearest = min(stalls, key=lambda when: abs(when - at), default=at)
    middles = sorted({at, nearest}) if abs(nearest - at) > AROUND else [at]
    for middle in middles:
        part = index.parts[index.part_at(middle - AROUND)]
        for message in reader.messages(part.position):
            if isinstance(message, Frame) and not part.start - 5 <= message.time + part.shift <= middle + AROUND:
                break
            diagnosis.add(message)

    def distance(finding: Finding) -> float:
        return min(max(start - now, now - end, 0) for start, end in finding.times)

    near = [finding for finding in diagnosis.findings() if distance(finding) <= AROUND]
    chosen = tuple(finding for finding in near if distance(finding) <= min(map(distance, near)) + 2)
    # The account is of the last profiles, and so is shown only with their findings.
    with_account = any(finding.summary == each.summary for finding in chosen for each in diagnosis.last.findings)
    return replace(diagnosis.last if with_account else Diagnosis(), findings=chosen)
