"""Tells steady growth from a warm-up and from noise."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from gputui.system import formats

PARTS = 4  # the time is cut into these, and each must hold more than the last
STEADY = 0.5  # the last rise against the first: a cache that is warming up rises less and less
FINE_PARTS = 16
CLEAR = 2  # the growth against the noise: samples taken anywhere in a step rise four times in a row by chance

Points = Sequence[tuple[float, int]]  # times and sizes


class Growth(NamedTuple):
    bytes: float
    seconds: float

    @property
    def rate(self) -> float:
        return self.bytes / self.seconds


def _lows(points: Points, count: int) -> Points:
    """The least in each part of the time, since what a step uses comes and goes."""
    parts = (points[at * len(points) // count : (at + 1) * len(points) // count] for at in range(count))
    return [min(part, key=lambda point: point[1]) for part in parts if part]


def _largest_fall(points: Points) -> int:
    """The noise: what falls by this much also rises by it."""
    sizes = [size for _, size in _lows(points, FINE_PARTS)]
    return max((most - size for most, size in zip(accumulate(sizes, max), sizes, strict=True)), default=0)


def steady_growth(points: Points, others: Iterable[Points] = ()) -> Growth | None:
    """`others` are further samples of the same amount, for when these are too few to show its noise."""
    if len(points) < PARTS:
        return None
    lows = _lows(points, PARTS)
    rates = [(after[1] - before[1]) / max(after[0] - before[0], 1e-3) for before, after in pairwise(lows)]
    if min(rates) <= 0 or rates[-1] < STEADY * rates[0] or lows[-1][0] <= lows[0][0]:
        return None
    growth = Growth(lows[-1][1] - lows[0][1], lows[-1][0] - lows[0][0])
    noise = max(map(_largest_fall, (points, *others)))
    return growth if growth.bytes > CLEAR * noise else None


def running_out(seconds_left: float) -> str:
    return f"will run out in about {formats.duration(seconds_left)}" if seconds_left >= 1 else "is about to run out"
