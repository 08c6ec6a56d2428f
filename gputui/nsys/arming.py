"""Starts a job under nsys, and stands in for it: nsys would die of SIGUSR1, and keep it from the job."""

import os
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from gputui import signals
from gputui.errors import Failure
from gputui.nsys.program import DEADLINE, TRACE, Nsys, last_words
from gputui.tools import launch

FROM_THE_TERMINAL = (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGWINCH)
CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGILL, signal.SIGFPE, signal.SIGKILL)


def new_session_name() -> str:
    return f"gputui-{os.urandom(4).hex()}"


def _ignore_user_signals() -> None:
    """Slurm sends them to every process of a step."""
    for number in (signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)


class ArmedJob:
    """It is held just before its first instruction until `release`."""

    def __init__(
        self,
        nsys: Nsys,
        session: str,
        command: Sequence[str],
        environment: Mapping[str, str],
        options: Sequence[str] = (),
    ) -> None:
        launch.check_runnable(command)
        trace = [] if any(option.startswith("--trace=") for option in options) else [f"--trace={TRACE}"]
        self._said = tempfile.TemporaryFile()  # noqa: SIM115 (nsys writes to it for as long as the job runs)
        with tempfile.TemporaryDirectory(dir="/tmp") as folder, socket.socket(socket.AF_UNIX) as door:
            door.bind(f"{folder}/door")
            door.listen()
            handover = [sys.executable, "-I", "-S", str(Path(__file__).with_name("handover.py")), f"{folder}/door"]
            self._nsys = subprocess.Popen(
                [
                    nsys.path,
                    "launch",
                    f"--session-new={session}",
                    "--wait=primary",
                    *trace,
                    *options,
                    *handover,
                    *command,
                ],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=self._said,
                stderr=self._said,
                start_new_session=True,
                preexec_fn=_ignore_user_signals,
            )
            self._line = self._accept(door)
        self.pid = struct.unpack("3i", self._line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]

    def _accept(self, door: socket.socket) -> socket.socket:
        door.settimeout(0.1)
        deadline = time.monotonic() + DEADLINE
        while self._nsys.poll() is None and time.monotonic() < deadline:
            with suppress(TimeoutError):
                return door.accept()[0]
        self._nsys.kill()
        self._said.seek(0)
        raise Failure(
            f"nsys could not launch the job: {last_words(self._said.read().decode(errors='replace')) or 'no answer'}"
        )

    def release(self, output_to_stderr: bool = False) -> None:
        numbers = {*launch.PASSED_ON, *FROM_THE_TERMINAL}
        signals.handle([number for number in numbers if signal.getsignal(number) != signal.SIG_IGN], self._pass_on)
        with self._line:
            socket.send_fds(self._line, [b"."], [0, 2 if output_to_stderr else 1, 2])

    def abandon(self) -> None:
        self._line.close()

    def _pass_on(self, number: int) -> None:
        """nsys gives the job a session of its own, which the terminal does not reach."""
        with suppress(ProcessLookupError):
            whole_group = number in FROM_THE_TERMINAL and os.getpgid(self.pid) == self.pid
            if self._nsys.poll() is None:
                (os.killpg if whole_group else os.kill)(self.pid, number)

    def wait(self) -> int:
        return launch.exit_status(self._nsys)

    def cause_of_death(self) -> str | None:
        """What a shell would have said of a job that it started itself. nsys gives it only a status."""
        status = self.wait()
        if status - 128 not in CRASHES:
            return None
        return f"The job ended with status {status}, which stands for {signal.Signals(status - 128).name}."
