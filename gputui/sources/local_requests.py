"""Carries out requests about this machine's processes."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from gputui.host import ranks, targets
from gputui.model import requests
from gputui.model.frame import Frame
from gputui.model.series import ScalarUpdate
from gputui.model.stacks import Dumps
from gputui.scalars import logdirs
from gputui.stacks import spying
from gputui.system import background
from gputui.system.errors import Failure

if TYPE_CHECKING:
    from gputui.nsys.capturing import Capturing
    from gputui.scalars.watching import Watchers
    from gputui.slurm.queue import Queue

T = TypeVar("T")

PROC_DEADLINE = 3.0
LOADING_DEADLINE = 600.0
LONGEST_WINDOW = 60.0


def _in_time(read: Callable[[], T], deadline: float = PROC_DEADLINE) -> T:
    late = "The process does not answer: it may be stuck in the kernel, waiting for a disk or the network."
    return background.start(read).result(deadline, late)


@background.once
def _watchers() -> "Watchers":
    from gputui.scalars.watching import Watchers

    return Watchers()


@background.once
def _capturing() -> "Capturing":
    from gputui.nsys.capturing import Capturing

    return Capturing()


@background.once
def _queue() -> "Queue":
    from gputui.slurm.queue import Queue

    return Queue()


def answer(request: requests.Request[Any], recent_frame: Callable[[], Frame]) -> Any:
    host = request.host
    match request:
        case requests.FindProcess():
            return _in_time(lambda: targets.find(request.pid))
        case requests.ReadProcess():
            return _in_time(lambda: targets.read_details(request.target))
        case requests.ReadEnvironment():
            return _in_time(lambda: targets.read_environment(request.target))
        case requests.SendSignal():
            return _in_time(lambda: targets.send_signal(request.target, request.signal))
        case requests.DumpStacks():
            if request.targets:
                members = _in_time(lambda: [ranks.Member(t, ranks.rank_of(t.pid)) for t in request.targets])
            else:
                frame = recent_frame()
                members = _in_time(lambda: ranks.members(frame, request.workers, request.job))
            return Dumps(host, round(time.time(), 3), spying.dump_all(host, members, request.native, request.locals))
        case requests.FindLogdirs():
            return _in_time(lambda: logdirs.find(request.target), 10)
        case requests.ReadScalars():
            return _watchers().look(request.folder, request.view)
        case requests.TailScalars():
            reading = background.start(lambda: _watchers().tail(request.folder, request.reader))
            new = reading.result(LOADING_DEADLINE, f"{request.folder} is not responding.")
            return ScalarUpdate(host, round(time.time(), 3), new)
        case requests.StartCapture():
            return _in_time(lambda: _capturing().start(request.target, request.seconds), 10)
        case requests.LaunchCapture():
            return _in_time(lambda: _capturing().launch(request), 10)
        case requests.ListCaptures():
            return _in_time(lambda: _capturing().list(request.cancel), 30)
        case requests.ReadCapture():
            from gputui.nsys import capturing, database

            return _in_time(
                lambda: database.summarize(host, request.report, capturing.configured_nsys), LOADING_DEADLINE
            )
        case requests.ReadCluster():
            return _queue().read()
        case requests.SampleStacks():
            seconds = min(max(request.seconds, 0.1), LONGEST_WINDOW)
            workers = request.most_workers if request.workers else 0
            return _in_time(lambda: spying.sample(host, request.target, seconds, workers), seconds + 50)
    raise Failure(f"This gputui does not know the request {type(request).__name__}.")
