"""Reads the failures of other processes out of an exception's text, where torch and Python's pools put them."""

import re
import signal
from typing import NamedTuple

from gputui.host.code import Place

_START = "Traceback (most recent call last):\n"
_FRAME = re.compile(r'\s*File "(.+)", line (\d{1,9}), in (.+)')
_RAISED = re.compile(r"([A-Za-z_][\w.<>]*)(?:: ?(.*))?", re.DOTALL)
_UNDER_TORCHRUN = re.compile(r"rank +: (\d{1,9}) \(local_rank: \d+\)\n +exitcode +: (-?\d{1,3}) \(pid: (\d{1,9})\)")
_SPAWNED_RAISED = re.compile(r"-- Process (\d{1,9}) terminated with the following error")
_SPAWNED_EXITED = re.compile(r"process (\d{1,9}) terminated with (?:signal (SIG\w+)|exit code (\d{1,3}))")
_WORKER_KILLED = re.compile(r"DataLoader worker \(pid (\d{1,9})\) is killed by signal: ([A-Za-z ]+)\.")


class RawException(NamedTuple):
    type: str
    message: str
    places: list[Place]  # the innermost first


class Child(NamedTuple):
    pid: int | None
    rank: int | None
    raised: list[RawException]
    status: int | None = None
    signal: int | None = None


def embedded(text: str) -> RawException | None:
    """The last traceback in the text, which in a chain is the one that was raised."""
    _, found, rest = text.rpartition(_START)
    lines = rest.split("\n") if found else []
    places = []
    for at, line in enumerate(lines):
        if frame := _FRAME.fullmatch(line):
            places.append((frame[3], frame[1], int(frame[2])))
        elif places and not line.startswith(" "):
            raised = _RAISED.fullmatch("\n".join(lines[at:]).removesuffix('"""').rstrip())
            return RawException(raised[1], raised[2] or "", places[::-1]) if raised else None
    return None


def unwrapped(exception: RawException) -> list[RawException]:
    """A DataLoader raises its worker's exception again, with the worker's traceback as text. That one comes first."""
    inner = embedded(exception.message)
    if inner is None:
        return [exception]
    wrapper = exception.message.partition(_START)[0].removesuffix("Original ").strip('\n"')
    return [inner, exception._replace(message=wrapper)]


def children(exception: RawException) -> list[Child]:
    """The ranks or workers whose end this exception reports."""
    name, text = exception.type.rpartition(".")[2], exception.message
    if name == "ChildFailedError":
        listed = [(int(pid), int(rank), int(code)) for rank, code, pid in _UNDER_TORCHRUN.findall(text)]
        # The one that torchrun takes for the root cause is listed last.
        return [
            Child(pid, rank, [], signal=-code) if code < 0 else Child(pid, rank, [], status=code)
            for pid, rank, code in (*listed[-1:], *listed[:-1])
        ]
    if name == "ProcessRaisedException" and (found := _SPAWNED_RAISED.search(text)):
        return [Child(None, int(found[1]), unwrapped(exception)[:-1], status=1)]
    if name == "ProcessExitedException" and (found := _SPAWNED_EXITED.search(text)):
        if found[2]:
            return [Child(None, int(found[1]), [], signal=getattr(signal.Signals, found[2], None))]
        return [Child(None, int(found[1]), [], status=int(found[3]))]
    if found := _WORKER_KILLED.match(text):
        numbers = (number for number in signal.Signals if signal.strsignal(number) == found[2])
        return [Child(int(found[1]), None, [], signal=next(numbers, None))]
    return []
