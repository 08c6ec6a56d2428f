"""Finds where a process writes its TensorBoard scalars."""

import os
from collections.abc import Iterator
from contextlib import suppress

from gputui.host import procfs, targets
from gputui.model.requests import Target
from gputui.model.series import Logdirs
from gputui.scalars.names import is_event_file

USUAL = (
    *("runs", "lightning_logs", "logs", "log", "tb", "tb_logs", "tensorboard", "tensorboard_logs", "summaries"),
    *("outputs", "output", "out", "results", "experiments", "checkpoints", "work_dirs", "trainer_output"),
)
DEEPEST = 5
MOST_ENTRIES = 5000  # in each place looked at, since a data set may lie there


def find(target: Target) -> Logdirs:
    """Open files first. torch's writer closes its file between writes, but puts its PID in the file's name."""
    targets.verify(target)
    pids = [target.pid, *procfs.children(target.pid)]
    opened = (path for pid in pids for path in procfs.open_files(pid).values())
    if held := {path for path in opened if is_event_file(os.path.basename(path)) and os.path.exists(path)}:
        own = os.path.commonpath([os.path.dirname(path) for path in held])
        return Logdirs(own, os.path.dirname(own), min(held))
    folder = procfs.link(f"/proc/{target.pid}/cwd")
    if folder is None:
        return Logdirs()
    named = [word.rpartition("=")[2] for word in procfs.arguments(target.pid)[1:]]
    places = [(os.path.normpath(os.path.join(folder, name)), DEEPEST) for name in (*filter(None, named), *USUAL)]
    started, nearby = procfs.start_time(target.start_ticks or 0), None
    for place, depth in (*dict.fromkeys(places), (folder, 1)):
        if found := list(_event_files(place, depth)):
            own_files = [path for path, changed_at in found if changed_at >= started - 2 and _is_named_for(path, pids)]
            wide = os.path.commonpath([os.path.dirname(path) for path, _ in found])
            if own_files:
                return Logdirs(os.path.commonpath([os.path.dirname(path) for path in own_files]), wide, own_files[0])
            nearby = nearby or Logdirs(None, wide, found[0][0])
    return nearby or Logdirs()


def _is_named_for(path: str, pids: list[int]) -> bool:
    """As in events.out.tfevents.TIME.HOST.PID.N. tensorboardX leaves the PID out."""
    numbers = [word for word in os.path.basename(path).split(".")[4:] if word.isdecimal()]
    return not numbers or not {procfs.inner_pid(pid) for pid in pids}.isdisjoint(numbers[-2:-1] or numbers)


def _event_files(root: str, depth: int) -> Iterator[tuple[str, float]]:
    folders, left = [(root, depth)], MOST_ENTRIES
    for folder, room in folders:
        with suppress(OSError, ValueError), os.scandir(folder) as entries:
            for entry in entries:
                if (left := left - 1) < 0:
                    return
                if is_event_file(entry.name):
                    yield entry.path, entry.stat().st_mtime
                elif room and not entry.name.startswith(".") and entry.is_dir():
                    folders.append((entry.path, room - 1))
