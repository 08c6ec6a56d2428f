"""A LOGDIR's event files, found and polled. Polling, since inotify misses other hosts' writes on NFS."""

import os
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from gputui.model.series import BETWEEN_FOLDERS
from gputui.scalars.event_file import Batch, EventFile
from gputui.scalars.names import is_event_file

SOONEST, LATEST = 0.5, 15.0
QUIET_SHARE = 0.02  # of the time since the last change; writers may buffer for two minutes
MOST_WARNINGS = 20


class Update(NamedTuple):
    run: str
    file: str
    batch: Batch


def _pause(changed_at: float) -> float:
    return min(max((time.time() - changed_at) * QUIET_SHARE, SOONEST), LATEST)


class Folder:
    def __init__(self, root: str, wants_run: Callable[[str], bool] = lambda _: True) -> None:
        """Of several folders, the runs are named from the folder that holds them all."""
        roots = [os.path.expanduser(each) for each in root.split(BETWEEN_FOLDERS)]
        self.root = roots[0] if len(roots) == 1 else os.path.commonpath(list(map(os.path.abspath, roots)))
        self._starts = {os.path.relpath(each, self.root) for each in roots} if roots[1:] else {"."}
        self.warnings: dict[str, str] = {}
        self.progress = 0.0
        self._wants_run = wants_run
        self._folders = dict.fromkeys(sorted(self._starts), 0.0)  # each with the time at which to list it again
        self._places: dict[tuple[int, int], str] = {}
        self._files: dict[tuple[str, str], EventFile] = {}
        self._in_run: dict[str, list[EventFile]] = {}
        self._due: dict[tuple[str, str], float] = {}

    def poll(self, eager: bool = False) -> Iterator[Update]:
        """If `eager`, whatever is not long quiet is read now, due or not."""
        now = time.monotonic() + (4 * SOONEST if eager else 0)
        waiting = [run for run, due in self._folders.items() if due <= now]
        for run in waiting:
            waiting += self._list(run)
        due = sorted(key for key, due in self._due.items() if due <= now)
        for done, key in enumerate(due):
            file = self._files[key]
            self.warnings.pop(file.path, None)
            try:
                for batch in file.read(lambda text: self._warn(text, text)):
                    self.progress = (done + file.offset / max(file.size, 1)) / len(due)
                    yield Update(*key, batch)
            except FileNotFoundError:
                self._warn(file.path, f"{file.path} is gone. Its points are kept.")
                self._folders[key[0]] = 0
            except OSError as error:
                self._warn(file.path, f"{file.path}: {error.strerror}.")
            self._due[key] = time.monotonic() + _pause(file.changed_at)

    def _warn(self, key: str, text: str) -> None:
        if len(self.warnings) < MOST_WARNINGS:
            self.warnings[key] = text

    def _list(self, run: str) -> list[str]:
        """Returns the folders in it that are new."""
        path, new, names = os.path.normpath(os.path.join(self.root, run)), [], []
        self.warnings.pop(path, None)
        try:
            found = os.stat(path)
            self._places[found.st_dev, found.st_ino] = run
            with os.scandir(path) as entries:
                for entry in sorted(entries, key=lambda entry: (entry.is_symlink(), entry.name)):
                    inner = entry.name if run == "." else f"{run}/{entry.name}"
                    if inner in self._folders:
                        continue
                    if self._is_new_folder(entry, inner):
                        self._folders[inner] = 0
                        new.append(inner)
                    elif is_event_file(entry.name) and self._wants_run(run):
                        names.append(entry.path)
        except OSError as error:
            missing = isinstance(error, FileNotFoundError)
            if run in self._starts or not missing:
                self._warn(path, f"{path} does not exist yet." if missing else f"{path}: {error.strerror}.")
            self._folders[run] = time.monotonic() + (SOONEST if run in self._starts else LATEST)
            return new
        for file_path in names:
            self._add_file(run, file_path, names)
        pause = _pause(found.st_mtime)
        self._folders[run] = time.monotonic() + (min(pause, 4 * SOONEST) if run in self._starts else pause)
        return new

    def _is_new_folder(self, entry: "os.DirEntry[str]", run: str) -> bool:
        """A folder that links lead to twice is taken once."""
        try:
            if not entry.is_dir():
                return False
            found = entry.stat()
        except OSError:
            return False
        known = self._places.setdefault((found.st_dev, found.st_ino), run)
        return known == run or not os.path.exists(os.path.join(self.root, known))

    def _add_file(self, run: str, path: str, present: list[str]) -> None:
        key, siblings = (run, os.path.basename(path)), self._in_run.setdefault(run, [])
        if key in self._files or any(file.path == path for file in siblings):
            return
        for file in siblings:
            if file.path not in present and file.opening and _starts_with(path, file.opening):  # it was renamed
                self.warnings.pop(file.path, None)
                file.path = path
                return
        self._files[key], self._due[key] = EventFile(path), 0
        siblings.append(self._files[key])


def _starts_with(path: str, opening: bytes) -> bool:
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            return file.read(len(opening)) == opening
    except OSError:
        return False
