"""Where notifications go. A URL is a secret, and a command may hold one."""

import os
from argparse import Namespace
from contextlib import suppress

from gputui.config.settings import load_settings, parse_receiver
from gputui.host import procfs
from gputui.system.errors import UsageError

ARGUMENTS_FIELD = 45  # of /proc/PID/stat, after the name: where the command line starts in memory


def chosen(arguments: Namespace) -> str | None:
    if arguments.notify is None:
        return load_settings().notify
    _hide_from_ps(arguments.notify)
    try:
        return parse_receiver(arguments.notify)
    except ValueError as error:
        raise UsageError(f"--notify: {error}.") from None


def _hide_from_ps(receiver: str) -> None:
    """Every user of the machine can read a process's command line."""
    secret, line = os.fsencode(receiver), procfs.read("/proc/self/cmdline", 2**21) or b""
    fields = (procfs.read("/proc/self/stat") or b"").rpartition(b") ")[2].split()
    with suppress(OSError, IndexError, ValueError), open("/proc/self/mem", "r+b", buffering=0) as memory:
        memory.seek(int(fields[ARGUMENTS_FIELD]) + line.index(secret, line.index(b"--notify")))
        memory.write(b"*" * len(secret))
