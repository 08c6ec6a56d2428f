"""Answers requests from what a recording holds nearest to a moment."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from gputui.model import requests
from gputui.model.events import Event
from gputui.model.findings import Finding
from gputui.model.frame import Frame
from gputui.model.requests import GpuDetails
from gputui.model.series import Logdirs, ScalarUpdate
from gputui.model.stacks import Dumps, Profile
from gputui.model.wire.lines import Decoder, Message
from gputui.recording.index import Index
from gputui.recording.reader import Reader
from gputui.system.errors import Failure

if TYPE_CHECKING:
    from gputui.scalars.store import Store

MOST_TRIED = 200
AROUND = 70.0  # seconds: a little over the time between stack samples


def _nearest(reader: Reader, index: Index, kind: str, at: float) -> Iterator[Message]:
    for mark in index.nearest(kind, at)[:MOST_TRIED]:
        if message := reader.message_at(mark.position):
            yield message


@lru_cache(1)
def _store(reader: Reader, index: Index, _count: int) -> "Store":
    from gputui.scalars.store import Store

    store, first = Store(), next(mark for mark in index.marks if mark.type == "scalars")
    for _, line in reader.lines(first.position):
        if b'"scalars"' in line[:24] and isinstance(update := reader.decode(Decoder(), line), ScalarUpdate):
            for new in update.series:
                store.add_recorded(new)
    return store


def _findings(reader: Reader, index: Index, at: float) -> list[Finding]:
    from gputui.diagnose.recorded import RecordingDiagnosis

    now, diagnosis = at - index.parts[index.part_at(at)].shift, RecordingDiagnosis()
    # A long stall is stored ever more seldom, so the reading goes on to the next one.
    stalls = [
        when for when, event in index.events if event.kind == "stall" and when - (event.seconds or 0) <= at + AROUND
    ]
    nearest = min(stalls, key=lambda when: abs(when - at), default=at)
    for middle in sorted({at, nearest}) if abs(nearest - at) > AROUND else [at]:
        part = index.parts[index.part_at(middle - AROUND)]
        for message in reader.messages(part.position):
            if isinstance(message, Frame) and not part.start - 5 <= message.time + part.shift <= middle + AROUND:
                break
            diagnosis.add(message)

    def distance(finding: Finding) -> float:
        return min(max(start - now, now - end, 0) for start, end in finding.times)

    near = [finding for finding in diagnosis.findings() if distance(finding) <= AROUND]
    return [finding for finding in near if distance(finding) <= min(map(distance, near)) + 2]


def answer(request: requests.Request[Any], reader: Reader, index: Index, at: float) -> Any:
    host = request.host
    match request:
        case requests.FindLogdirs() | requests.ReadScalars():
            if not (count := sum(mark.type == "scalars" for mark in index.marks)):
                raise Failure("The recording has no scalars. Record with --logdir DIR to keep them.")
            if isinstance(request, requests.FindLogdirs):
                return Logdirs("recorded")
            from gputui.scalars.views import look

            now = at - index.parts[index.part_at(at)].shift
            until = math.inf if at >= index.end else now
            return replace(look(_store(reader, index, count), request.folder, request.view, until), time=now)
        case requests.ReadFindings():
            return _findings(reader, index, at)
        case requests.ReadCapture():
            if capture := next(_nearest(reader, index, "capture", at), None):
                return capture
            if index.nearest("capture", at):
                raise Failure("The recording's capture is damaged, and cannot be shown.")
        case requests.ReadGpu():
            for found in _nearest(reader, index, "gpu_details", at):
                if isinstance(found, GpuDetails) and (found.host, found.gpu) == (host, request.gpu):
                    return found
            return GpuDetails(host, at, request.gpu)
        case requests.DumpStacks():
            pids = {target.pid for target in request.targets}
            for found in _nearest(reader, index, "dumps", at):
                if isinstance(found, Dumps | Event) and found.host == host:
                    if not pids:
                        return Dumps(host, found.time, found.dumps)
                    if dumps := tuple(replace(dump, worker_of=None) for dump in found.dumps if dump.pid in pids):
                        return Dumps(host, found.time, dumps)
            raise Failure("The recording has no stack of this process." if pids else "The recording has no stacks.")
        case requests.SampleStacks():
            for found in _nearest(reader, index, "profile", at):
                if isinstance(found, Profile) and (found.host, found.pid) == (host, request.target.pid):
                    return replace(found, threads=tuple(t for t in found.threads if request.workers or not t.worker))
            raise Failure("The recording has no profile of this process. Press d for its nearest stack.")
    raise Failure("This is a recording: that needs the live process.")
