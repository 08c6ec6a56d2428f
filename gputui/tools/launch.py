"""Starts the user's command so that it can be profiled later, and otherwise just as it would have started."""

import os
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from gputui import signals
from gputui.errors import Failure
from gputui.tools.command import allow_attaching

HOOK_FOLDER = str(Path(__file__).resolve().parent.parent / "hook")
CONTAINER_PREFIXES = ("APPTAINER", "SINGULARITY")
PASSED_ON = (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM)


def _prepended(entry: str, entries: str, separator: str) -> str:
    return entries if entry in entries.split(separator) else separator.join(filter(None, (entry, entries)))


def with_hook(given: Mapping[str, str]) -> dict[str, str]:
    environment = dict(given)
    environment["PYTHONPATH"] = _prepended(HOOK_FOLDER, given.get("PYTHONPATH", ""), ":")
    # Apptainer warns unless its two spellings of a variable agree.
    binds = next(filter(None, (given.get(f"{prefix}_BIND") for prefix in CONTAINER_PREFIXES)), "")
    for prefix in CONTAINER_PREFIXES:
        environment[f"{prefix}_BIND"] = _prepended(f"{HOOK_FOLDER}:{HOOK_FOLDER}:ro", binds, ",")
        if (name := f"{prefix}ENV_PYTHONPATH") in given:
            environment[name] = _prepended(HOOK_FOLDER, given[name], ":")
    return environment


def misses_the_hook(command: Sequence[str]) -> bool:
    """Whether it starts a container that gets none of the environment."""
    program = os.path.basename(command[0])
    if any(HOOK_FOLDER in word for word in command):
        return False
    if program in ("singularity", "apptainer"):
        return not {"-e", "--cleanenv", "-C", "--containall", "--compat"}.isdisjoint(command)
    return program in ("docker", "podman") and "run" in command


def check_runnable(command: Sequence[str]) -> None:
    if not shutil.which(command[0]):
        if os.path.exists(command[0]) and "/" in command[0]:
            raise Failure(f"Cannot run {command[0]}: it is not executable.", 126)
        raise Failure(f"Cannot run {command[0]}: command not found.", 127)


def become(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """With gputui gone from between, input, output, signals and status are the command's own. It never returns."""
    check_runnable(command)
    allow_attaching()
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and that would be inherited
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], list(command), environment)
    except OSError as error:
        raise Failure(f"Cannot run {command[0]}: {error.strerror}.", 126) from None


def start(command: Sequence[str], environment: Mapping[str, str], output_to_stderr: bool) -> "subprocess.Popen[bytes]":
    """As a child to which gputui's signals are passed on. The terminal sends it Ctrl-C itself."""
    check_runnable(command)
    try:
        child = subprocess.Popen(command, env=environment, stdout=2 if output_to_stderr else None, close_fds=False)
    except OSError as error:
        raise Failure(f"Cannot run {command[0]}: {error.strerror}.", 126) from None
    signals.handle(PASSED_ON, child.send_signal)
    return child


def exit_status(child: "subprocess.Popen[bytes]") -> int:
    """As a shell gives it."""
    status = child.wait()
    return status if status >= 0 else 128 - status
