"""Tells steady growth from a warm-up and from noise."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from gputui.system import formats

PARTS = 4  # the time is cut into these, and each must hold more than the last
STEADY = 0.5  # the last rise against the first: a cache that is warming up rises less and less


class Growth(NamedTuple):
    bytes: float
    seconds: float

    @property
    def rate(self) -> float:
        return self.bytes / self.seconds


def steady_growth(points: Sequence[tuple[float, int]]) -> Growth | None:
    """Of times and sizes. By the least in each part, since what a step uses comes and goes."""
    if len(points) < PARTS:
        return None
    parts = (points[at * len(points) // PARTS : (at + 1) * len(points) // PARTS] for at in range(PARTS))
    lows = [min(part, key=lambda point: point[1]) for part in parts]
    rates = [(after[1] - before[1]) / max(after[0] - before[0], 1e-3) for before, after in pairwise(lows)]
    if min(rates) <= 0 or rates[-1] < STEADY * rates[0] or lows[-1][0] <= lows[0][0]:
        return None
    return Growth(lows[-1][1] - lows[0][1], lows[-1][0] - lows[0][0])


def running_out(seconds_left: float) -> str:
    return f"will run out in about {formats.duration(seconds_left)}" if seconds_left >= 1 else "is about to run out"
