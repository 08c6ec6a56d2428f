"""The one door to py-spy. It never pauses a process, except for native frames, which cannot be had otherwise."""

import json
import math
import os
import re
import shutil
import site
import sys
import sysconfig
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

from gputui.errors import Failure
from gputui.tools import command

DEADLINE = 10.0
NATIVE_DEADLINE = 30.0
ATTEMPTS = 5  # a read of a running interpreter now and then catches it between two states

Place = tuple[str, str, int]  # the function, the path and the line

_THREAD = re.compile(r'Thread (\w+)(?: "(.*)")?', re.DOTALL)
_paused: set[int] = set()
_paused_lock = threading.Lock()


class Refused(Failure):
    """py-spy's own words, which only say what went wrong and not what to do."""


class RawThread(NamedTuple):
    id: int | None  # the kernel's, where py-spy knows it
    name: str | None
    places: tuple[Place, ...]
    active: bool = False
    gil: bool = False
    locals: tuple[tuple[tuple[str, str], ...], ...] = ()  # for each place


@cache
def program() -> str:
    """It is installed beside gputui, which under pipx or uv is off PATH."""
    beside_package = os.path.join(__file__.rpartition("/gputui/")[0], "bin")  # pip install --target
    folders = (os.path.dirname(sys.executable), sysconfig.get_path("scripts"), f"{site.getuserbase()}/bin")
    named = os.environ.get("GPUTUI_PY_SPY")
    found = shutil.which(named or "py-spy", path=os.pathsep.join((*folders, beside_package, *os.get_exec_path())))
    if not found:
        raise Failure(f"{named or 'py-spy'} was not found. Install it with: {sys.executable} -m pip install py-spy")
    return found


def version() -> str:
    return command.run([program(), "--version"], DEADLINE).out.strip()


def _run(arguments: list[str], deadline: float, interrupt_after: float | None = None) -> str:
    try:
        outcome = command.run([program(), *arguments, "--full-filenames"], deadline, {}, interrupt_after)
    except command.TooSlow as failure:
        raise Failure(f"{failure} The process may be stuck on a disk or the network; try again later.") from None
    if outcome.status:
        raise Refused(" ".join(outcome.err.split())[:400] or f"it ended with status {outcome.status}")
    return outcome.out


@contextmanager
def _pausing(pid: int) -> Iterator[None]:
    with _paused_lock:
        if pid in _paused:
            raise Failure(f"A native dump of process {pid} is still running. Wait for it.")
        _paused.add(pid)
    try:
        yield
    finally:
        _paused.discard(pid)


def dump(pid: int, native: bool, with_locals: bool) -> list[RawThread]:
    arguments = ["dump", "--json", "--pid", str(pid), *["--locals"] * with_locals]
    if native:
        with _pausing(pid):
            return parse_dump(_run([*arguments, "--native"], NATIVE_DEADLINE))
    for _ in range(ATTEMPTS - 1):
        try:
            threads = parse_dump(_run([*arguments, "--nonblocking"], DEADLINE))
            if any(thread.places for thread in threads):
                return threads
        except Refused as refusal:
            if re.search("(?i)permission|permitted|version|No such", str(refusal)):
                raise
    return parse_dump(_run([*arguments, "--nonblocking"], DEADLINE))


def sample(pid: int, seconds: float, rate: int, gil_only: bool = False) -> Counter[RawThread]:
    """Speedscope's format is asked for, because the raw one does not escape its separator."""
    arguments = ["record", "--pid", str(pid), "--nonblocking", "--idle", "--format", "speedscope"]
    arguments += ["--output", "/dev/stdout", "--rate", str(rate), "--duration", str(math.ceil(seconds))]
    return parse_samples(_run(arguments + ["--gil"] * gil_only, seconds + DEADLINE, seconds if seconds % 1 else None))


@contextmanager
def _understood() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError):
        raise Refused("its output was not understood") from None


def _place(function: Any, path: Any, line: Any) -> Place:
    return str(function), str(path or ""), max(int(line or 0), 0)


def parse_dump(text: str) -> list[RawThread]:
    with _understood():
        return [
            RawThread(
                int(thread["os_thread_id"] or 0) or None,
                str(thread["thread_name"] or "") or None,
                tuple(_place(frame["name"], frame["filename"], frame["line"]) for frame in thread["frames"]),
                bool(thread["active"]),
                bool(thread["owns_gil"]),
                tuple(
                    tuple((str(local["name"]), str(local["repr"])) for local in frame["locals"] or ())
                    for frame in thread["frames"]
                ),
            )
            for thread in json.loads(text)
        ]


def parse_samples(text: str) -> Counter[RawThread]:
    counts: Counter[RawThread] = Counter()
    with _understood():
        document, _ = json.JSONDecoder().raw_decode(text, text.index("{"))  # it lies among progress messages
        places = [_place(frame["name"], frame["file"], frame["line"]) for frame in document["shared"]["frames"]]
        for profile in document["profiles"]:
            named = _THREAD.search(profile["name"])
            thread_id = int(named[1]) if named and named[1].isdecimal() else None
            name = named and (named[2] or (None if thread_id else named[1]))
            for stack, count in Counter(map(tuple, profile["samples"])).items():
                counts[RawThread(thread_id, name, tuple(places[at] for at in reversed(stack)))] += count
    return counts
