"""How many cores a process may use, and how many of those are idle.

Slurm confines a job to some of the cores. A pod may run on all of them, but only for a quota of their time.
"""

import math
import os
import re
import time

from gputui.host import cgroups, procfs

LARGEST_STAT = 2**18  # a line for each of a few thousand cores


class CpuLimit:
    def __init__(self, pid: int) -> None:
        try:
            self._allowed = os.sched_getaffinity(pid)
        except OSError:
            self._allowed = set()
        self._quota = min(cgroups.cpu_quotas(cgroups.listing(pid)), default=None)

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
