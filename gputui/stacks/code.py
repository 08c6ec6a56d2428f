"""Tells a process's own code from its libraries, and reads its source lines."""

import os
import re
import stat
from collections.abc import Iterable
from functools import lru_cache

from gputui.host import procfs
from gputui.model.stacks import Call
from gputui.stacks.pyspy import Place
from gputui.system import background
from gputui.system.masking import mask_source

LARGEST_SOURCE = 4 * 2**20
LONGEST_LINE = 240
PATIENCE = 0.25  # sources are often on NFS, and a stack is worth having without them

_LIBRARY_ROOT = re.compile(r".*/(?:site-packages|dist-packages|lib(?:64)?/python[\d.t]+|torchinductor_[^/]*)/")
_TYPED_IN = ("<string>", "<stdin>", "<ipython-input")

_files = background.Worker("sources")


def is_own(path: str) -> bool:
    if path.startswith("<"):
        return path.startswith(_TYPED_IN)
    return not (_LIBRARY_ROOT.match(path) or re.search(r"\.(so[.\d]*|c|cc|cpp|cu|h|hpp|pyx|rs|S)$", path))


def describe(pid: int, start_ticks: int, places: Iterable[Place]) -> dict[Place, Call]:
    folder = procfs.link(f"/proc/{pid}/cwd") or "/"
    own = {place: bool(place[1]) and bool(place[2]) and is_own(place[1]) for place in places}
    paths = {path for (_, path, _), mine in own.items() if mine and not path.startswith("<")}
    reading = (
        _files.submit(lambda: {path: _source(pid, os.path.join(folder, path)) for path in paths}) if paths else None
    )
    sources = reading.result() if reading and reading.wait(PATIENCE) else {}
    calls = {}
    for place, mine in own.items():
        function, path, line = place
        changed_at, lines = sources.get(path) or (0.0, [])
        edited = changed_at > procfs.start_time(start_ticks) + 2
        source = _shown(lines[line - 1]) if 0 < line <= len(lines) and not edited else None
        calls[place] = Call(function, _short(path, folder), line, path, mine, source, edited)
    return calls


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
