"""Hears what the hook tells of a job's failures, and turns it into what a recording holds."""

import os
import socket
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from gputui.hook._gputui_probe.recorder import address
from gputui.host import code, hook_report, launchers
from gputui.model.endings import Death, OutOfMemory, Raised
from gputui.model.frame import Frame
from gputui.model.requests import Target
from gputui.probe import measuring, tracebacks
from gputui.probe.tracebacks import RawException
from gputui.system import background
from gputui.system.errors import Failure
from gputui.system.masking import mask_text

SILENCE = 2.0
LARGEST_MESSAGE = 8 * 2**20
LONGEST_TEXT = 2000
BACKLOG = 1024  # all of a node's ranks and workers may fail at once

Heard = Death | OutOfMemory


class FailureListener:
    def __init__(self, job: Target, recent_frame: Callable[[], Frame], heard: Callable[[Heard], None]) -> None:
        self._job, self._recent_frame, self._heard = job, recent_frame, heard
        self._socket = socket.socket(socket.AF_UNIX)
        try:
            self._socket.bind(address(job.pid, job.start_ticks or 0))
        except OSError as error:
            raise Failure(f"The job's exceptions will not be recorded: {error.strerror}.") from None
        self._socket.listen(BACKLOG)
        self._task = background.start(self._listen)

    def close(self) -> None:
        """After what has been sent so far is heard."""
        with suppress(OSError), socket.socket(socket.AF_UNIX) as last:
            last.settimeout(SILENCE)
            last.connect(self._socket.getsockname())
            last.sendall(b"\n")
        self._task.wait(SILENCE)

    def _listen(self) -> None:
        with self._socket:
            while True:
                line, _ = self._socket.accept()
                # What comes is from inside another program, which may be of another release.
                with line, suppress(OSError, Failure, ValueError, TypeError, LookupError, AttributeError):
                    if not self._take(line):
                        return

    def _take(self, line: socket.socket) -> bool:
        peer, uid, _ = struct.unpack("iII", line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        if uid != os.getuid():
            return True
        line.settimeout(SILENCE)
        with line.makefile("rb") as lines:
            raw = lines.readline(LARGEST_MESSAGE)
        if raw == b"\n" and peer == os.getpid():
            return False
        told, frame, now = hook_report.parse(raw), self._recent_frame(), round(time.time(), 3)
        if "exceptions" in told:
            for death in deaths(told, Death(frame.host, now, int(told["pid"])), self._job):
                self._heard(death)
        elif "requested" in told:
            self._heard(_out_of_memory(told, frame, now, self._job))
        return True


def deaths(told: dict[str, Any], teller: Death, job: Target) -> list[Death]:
    """Of the processes that a launcher's exception tells of, and then of the one that raised it."""
    chain = [
        RawException(str(each["type"]), str(each["message"]), [(str(f), str(p), int(n)) for f, p, n in each["places"]])
        for each in told["exceptions"]
    ]

    def described(exceptions: list[RawException]) -> tuple[Raised, ...]:
        return tuple(_described(each, str(told["folder"]), job) for each in exceptions)

    relayed = [
        replace(
            teller,
            pid=child.pid or int(told.get("child") or teller.pid),
            rank=child.rank,
            raised=described(child.raised),
            status=child.status,
            signal=child.signal,
            relayed=True,
        )
        for child in tracebacks.children(chain[0])
    ]
    rank = launchers.rank(hook_report.variables(told))
    own = chain if relayed else [*tracebacks.unwrapped(chain[0]), *chain[1:]]
    return [*relayed, replace(teller, rank=rank, raised=described(own))]


def _described(raw: RawException, folder: str, job: Target) -> Raised:
    calls = code.describe(job.pid, job.start_ticks or 0, raw.places, raw.places, folder)
    return Raised(raw.type, mask_text(raw.message).strip()[:LONGEST_TEXT], tuple(calls[at] for at in raw.places))


def _out_of_memory(told: dict[str, Any], frame: Frame, now: float, job: Target) -> OutOfMemory:
    pid = int(told["pid"])
    memory = None
    if told["memory"]:
        with suppress(Failure):
            memory = measuring.read_memory(frame.host, Target(pid, job.start_ticks), told["memory"], 0, frame)
    traced_for = None if told["traced_for"] is None else round(float(told["traced_for"]), 1)
    return OutOfMemory(frame.host, now, pid, int(told["ordinal"]), int(told["requested"]), memory, traced_for)
