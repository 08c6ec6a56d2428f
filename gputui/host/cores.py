"""How many cores a process may use, and how many of those are idle.

Slurm confines a job to some of the cores. A pod may run on all of them, but only for a quota of their time.
"""

import math
import os
import re
import time
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from gputui.host import procfs

CGROUPS = "/sys/fs/cgroup"
LARGEST_STAT = 2**18  # a line for each of a few thousand cores


class Quota(NamedTuple):
    cores: float
    folder: str

    def used_seconds(self) -> float | None:
        if found := re.match(rb"usage_usec (\d+)", procfs.read(f"{self.folder}/cpu.stat") or b""):
            return int(found[1]) / 1e6
        nanoseconds = (procfs.read(f"{self.folder}/cpuacct.usage") or b"").strip()
        return int(nanoseconds) / 1e9 if nanoseconds.isdigit() else None


def quotas(listing: bytes, root: str = CGROUPS) -> Iterator[Quota]:
    """Of the cgroups in a /proc/PID/cgroup of either version, and of those above them."""
    for controllers, path in re.findall(r"(?m)^\d+:([^:\n]*):(/[^\0\n]*)", os.fsdecode(listing)):
        if controllers and "cpu" not in controllers.split(","):
            continue
        mount, files = ("/cpu", ("cpu.cfs_quota_us", "cpu.cfs_period_us")) if controllers else ("", ("cpu.max",))
        for group in (path, *PurePosixPath(path).parents):
            folder = f"{root}{mount}{group}"
            words = b" ".join(procfs.read(f"{folder}/{name}") or b"" for name in files).split()
            if len(words) == 2 and all(word.isdigit() and int(word) for word in words):
                yield Quota(int(words[0]) / int(words[1]), folder)


class CpuLimit:
    def __init__(self, pid: int) -> None:
        try:
            self._allowed = os.sched_getaffinity(pid)
        except OSError:
            self._allowed = set()
        self._quota = min(quotas(procfs.read(f"/proc/{pid}/cgroup") or b""), default=None)

    @property
    def count(self) -> int | None:
        return min(len(self._allowed), math.ceil(self._quota.cores) if self._quota else len(self._allowed)) or None


class Cores(CpuLimit):
    def __init__(self, pid: int) -> None:
        super().__init__(pid)
        self._start = time.monotonic()
        self._ticks = self._idle_and_all_ticks()
        self._used = self._quota.used_seconds() if self._quota else None

    def idle(self) -> float | None:
        """On average since this was made, whoever used the rest: the other ranks, or another user."""
        idle, total = (now - before for now, before in zip(self._idle_and_all_ticks(), self._ticks, strict=True))
        if total <= 0:
            return None
        cores = len(self._allowed) * idle / total
        if self._quota:
            if self._used is None or (used := self._quota.used_seconds()) is None:
                return None
            cores = min(cores, self._quota.cores - (used - self._used) / (time.monotonic() - self._start))
        return round(max(cores, 0), 1)

    def _idle_and_all_ticks(self) -> tuple[int, int]:
        lines = re.findall(rb"\ncpu(\d+)((?: \d+){8})", procfs.read("/proc/stat", LARGEST_STAT) or b"")
        rows = [[int(word) for word in ticks.split()] for core, ticks in lines if int(core) in self._allowed]
        return sum(row[3] + row[4] for row in rows), sum(map(sum, rows))
