"""Tells a process's own code from its libraries, and reads its source lines."""

import os
import re
import stat
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from gputui.host import procfs
from gputui.model.stacks import Call
from gputui.system import background
from gputui.system.masking import mask_source

LARGEST_SOURCE = 4 * 2**20
LONGEST_LINE = 240
PATIENCE = 0.25  # sources are often on NFS, and a stack is worth having without them

_LIBRARY_ROOT = re.compile(r".*/(?:site-packages|dist-packages|lib(?:64)?/python[\d.t]+|torchinductor_[^/]*)/")
_TYPED_IN = ("<string>", "<stdin>", "<ipython-input")

Place = tuple[str, str, int]  # function, path, line

_files = background.Worker("sources")


class SourceFile(NamedTuple):
    lines: list[str]
    edited: bool  # since the process started


def is_own(path: str) -> bool:
    if path.startswith("<"):
        return path.startswith(_TYPED_IN)
    return not (_LIBRARY_ROOT.match(path) or re.search(r"\.(so[.\d]*|c|cc|cpp|cu|h|hpp|pyx|rs|S)$", path))


def describe(pid: int, start_ticks: int, places: Iterable[Place]) -> dict[Place, Call]:
    """With the source of the user's own lines."""
    folder, wanted = folder_of(pid), set(places)
    files = read_sources(pid, start_ticks, {path for _, path, line in wanted if path and line and is_own(path)})
    return {place: call_at(place, folder, files.get(place[1])) for place in wanted}


def folder_of(pid: int) -> str:
    return procfs.link(f"/proc/{pid}/cwd") or "/"


def read_sources(pid: int, start_ticks: int, paths: set[str], patience: float = PATIENCE) -> dict[str, SourceFile]:
    """Those that can be read in time."""
    folder, started = folder_of(pid), procfs.start_time(start_ticks)

    def read() -> dict[str, SourceFile]:
        found = {path: _source(pid, os.path.join(folder, path)) for path in paths if not path.startswith("<")}
        return {path: SourceFile(file[1], edited=file[0] > started + 2) for path, file in found.items() if file}

    if not paths:
        return {}
    reading = _files.submit(read)
    return reading.result() if reading.wait(patience) else {}


def call_at(place: Place, folder: str, file: SourceFile | None) -> Call:
    function, path, line = place
    edited = file is not None and file.edited
    source = _shown(file.lines[line - 1]) if file and 0 < line <= len(file.lines) and not edited else None
    return Call(function, _short(path, folder), line, path, bool(path and line) and is_own(path), source, edited)


@lru_cache(1024)
def _shown(line: str) -> str:
    """Masked before it is cut, since a cut can remove what tells a secret."""
    return mask_source(line.strip()[: 16 * LONGEST_LINE])[:LONGEST_LINE]


def _short(path: str, folder: str) -> str:
    if root := _LIBRARY_ROOT.match(path):
        return path[root.end() :]
    inside = os.path.normpath(path).removeprefix(folder.rstrip("/") + "/") if folder != "/" else path
    return os.path.basename(inside) if inside.startswith(("/", "..")) else inside


def _source(pid: int, path: str) -> tuple[float, list[str]] | None:
    """Through the process's own root, since it may be in a container."""
    for candidate in (f"/proc/{pid}/root{path}", path):
        try:
            found = os.stat(candidate)
            if stat.S_ISREG(found.st_mode) and found.st_size <= LARGEST_SOURCE:
                return found.st_mtime, _lines(candidate, found.st_ino, found.st_mtime)
        except (OSError, ValueError):
            continue
    return None


@lru_cache(32)
def _lines(path: str, _inode: int, _changed_at: float) -> list[str]:
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        return file.read().split("\n")
