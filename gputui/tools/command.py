"""The one way to run another program to its end: with a deadline, and never outliving gputui."""

import ctypes
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from gputui.errors import Failure

PR_SET_PDEATHSIG = 1
PR_SET_PTRACER, ANY_TRACER = 0x59616D61, -1

_prctl = ctypes.CDLL(None).prctl
_prctl.argtypes = (ctypes.c_int, *[ctypes.c_long] * 4)


class TooSlow(Failure):
    pass


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def allow_attaching() -> None:
    """Lifts Yama's limit for this process and what it execs. Other users still cannot attach."""
    _prctl(PR_SET_PTRACER, ANY_TRACER, 0, 0, 0)


def _die_with(parent: int) -> None:
    _prctl(PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    if os.getppid() != parent:
        os._exit(1)


def run(
    arguments: Sequence[str],
    deadline: float,
    environment: Mapping[str, str] | None = None,
    interrupt_after: float | None = None,
) -> Outcome:
    """The program has its own session, so Ctrl-C does not reach it. Files that it makes are private."""
    name = os.path.basename(arguments[0])
    try:
        process = subprocess.Popen(
            arguments,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=environment,
            umask=0o077,
            start_new_session=True,
            preexec_fn=partial(_die_with, os.getpid()),
        )
    except OSError as error:
        raise Failure(f"Cannot run {arguments[0]}: {error.strerror}.") from None
    try:
        if interrupt_after is not None:
            with suppress(subprocess.TimeoutExpired):
                return _finish(process, interrupt_after)
            process.send_signal(signal.SIGINT)
        return _finish(process, deadline)
    except BaseException as error:
        with suppress(OSError, subprocess.TimeoutExpired):  # one that is stuck in the kernel is left to it
            os.killpg(process.pid, signal.SIGKILL)
            process.communicate(timeout=1)
        if isinstance(error, subprocess.TimeoutExpired):
            raise TooSlow(f"{name} gave no answer within {deadline:.0f} s, and was stopped.") from None
        raise


def _finish(process: "subprocess.Popen[bytes]", timeout: float) -> Outcome:
    out, err = process.communicate(timeout=timeout)
    return Outcome(process.returncode, out.decode(errors="replace"), err.decode(errors="replace"))
