"""A job that writes down all that it can observe of itself. To compare one more thing, add a function to `SEEN`."""

import ctypes
import json
import os
import resource
import signal
import sys
from pathlib import Path


def status(name):
    rows = (line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return next(value.strip() for key, value in rows if key == name)


def signals(name):
    return [number for number in sorted(map(int, signal.valid_signals())) if int(status(name), 16) >> (number - 1) & 1]


def descriptors():
    links = {path.name: os.readlink(path) for path in list(Path("/proc/self/fd").iterdir()) if path.is_symlink()}
    return {number: [link.partition(":[")[0], os.get_inheritable(int(number))] for number, link in links.items()}


def has_children():
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return False
    return True


def is_subreaper():
    answer = ctypes.c_int()
    ctypes.CDLL(None).prctl(37, ctypes.byref(answer), 0, 0, 0)
    return answer.value


SEEN = {
    "umask": lambda: status("Umask"),
    "limits": lambda: {
        name: resource.getrlimit(getattr(resource, name)) for name in dir(resource) if "RLIMIT_" in name
    },
    "priority": lambda: os.nice(0),
    "cores": lambda: sorted(os.sched_getaffinity(0)),
    "descriptors": descriptors,
    "blocked": lambda: signals("SigBlk"),
    "ignored": lambda: signals("SigIgn"),
    "caught": lambda: signals("SigCgt"),
    "pending": lambda: signals("SigPnd") + signals("ShdPnd"),
    "timer": lambda: signal.getitimer(signal.ITIMER_REAL)[0] > 0,
    "threads": lambda: status("Threads"),
    "children": has_children,
    "subreaper": is_subreaper,
    "pid": lambda: str(os.getpid()) == os.environ["FIRST_PID"],
    "group": lambda: str(os.getpgrp()) == os.environ["FIRST_PID"],
    "session": lambda: str(os.getsid(0)) == os.environ["FIRST_PID"],
    "folder": os.getcwd,
    "arguments": lambda: sys.argv[2:],
    "environment": lambda: {name: value for name, value in os.environ.items() if name != "FIRST_PID"},
    "import path": lambda: sys.path,
}

if __name__ == "__main__":
    Path(sys.argv[1]).write_text(json.dumps({name: look() for name, look in SEEN.items()}))
