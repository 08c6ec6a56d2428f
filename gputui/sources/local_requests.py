"""Carries out requests about this machine's processes."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from gputui import background, requests
from gputui.collect import ranks, spying, targets
from gputui.errors import Failure
from gputui.model import Frame
from gputui.stacks import Dumps

T = TypeVar("T")

PROC_DEADLINE = 3.0
LONGEST_WINDOW = 60.0


def _in_time(read: Callable[[], T], deadline: float = PROC_DEADLINE) -> T:
    late = "The process does not answer: it may be stuck in the kernel, waiting for a disk or the network."
    return background.start(read).result(deadline, late)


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
                members = _in_time(lambda: ranks.members(frame, request.workers))
            return Dumps(host, round(time.time(), 3), spying.dump_all(host, members, request.native, request.locals))
        case requests.SampleStacks():
            seconds = min(max(request.seconds, 0.1), LONGEST_WINDOW)
            return _in_time(lambda: spying.sample(host, request.target, seconds, request.workers), seconds + 30)
    raise Failure(f"This gputui does not know the request {type(request).__name__}.")
