"""Turns one GPU's intervals of work into its busy share over time, and its longest idle gaps."""

import heapq

from gputui.model.captures import IdleGap, Timeline

SLICES = 400
GAPS = 3


class TimelineBuilder:
    """Takes intervals in order of their start and merges those that overlap, in constant memory."""

    def __init__(self, window: int) -> None:
        self._window = window
        self._start = self._end = -1  # of the merged interval that may still grow
        self._busy = [0]  # nanoseconds, in each slice so far
        self._slice_end = window // SLICES
        self._gaps = [(0, 0)] * GAPS  # a heap of length and start

    def add(self, start: int, end: int) -> None:
        if start > self._end:
            if self._end >= 0:
                self._count_interval()
                if start - self._end > self._gaps[0][0]:
                    heapq.heapreplace(self._gaps, (start - self._end, self._end))
            self._start = start
        if end > self._end:
            self._end = end

    def _count_interval(self) -> None:
        start = self._start
        while self._end > self._slice_end and len(self._busy) < SLICES:
            if start < self._slice_end:
                self._busy[-1] += self._slice_end - start
                start = self._slice_end
            self._busy.append(0)
            self._slice_end = self._window * len(self._busy) // SLICES
        self._busy[-1] += self._end - start

    def finish(self, gpu: int) -> Timeline:
        if self._end >= 0:
            self._count_interval()
        shares = [100 * busy * SLICES / self._window for busy in self._busy]
        shares += [0.0] * (SLICES - len(shares))
        gaps = tuple(IdleGap(start, length) for length, start in sorted(self._gaps, reverse=True) if length)
        return Timeline(gpu, round(sum(shares) / SLICES, 2), tuple(map(round, shares)), gaps)
