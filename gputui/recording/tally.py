"""Means, peaks and charts of one thing's metrics, in memory that does not grow with the recording."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter, mul

from gputui.model.metrics import Metric

LARGEST_BATCH = 256


@dataclass(slots=True)
class Mean:
    total: float = 0.0
    weight: float = 0.0

    def add(self, total: float, weight: float) -> None:
        self.total += total
        self.weight += weight

    @property
    def value(self) -> float | None:
        return self.total / self.weight if self.weight else None


class Tally:
    """Samples are added up in batches, which takes a third of the time."""

    def __init__(self, metrics: Sequence[Metric], charted: Iterable[Metric] = ()) -> None:
        self._read = attrgetter(*(metric.field or metric.name for metric in metrics))
        self._means = {metric.name: Mean() for metric in metrics}
        self._peaks: dict[str, float] = {}
        self._buckets: dict[str, dict[int, Mean]] = {metric.name: {} for metric in charted}
        self._rows: list[tuple[float | None, ...]] = []
        self._seconds: list[float] = []
        self._bucket = 0

    def add(self, owner: object, seconds: float, bucket: int) -> None:
        if bucket != self._bucket or len(self._rows) >= LARGEST_BATCH:
            self._settle()
            self._bucket = bucket
        self._rows.append(self._read(owner))
        self._seconds.append(seconds)

    def _settle(self) -> None:
        rows, all_seconds = self._rows, self._seconds
        self._rows, self._seconds = [], []
        columns = zip(*rows, strict=True) if len(self._means) > 1 else [rows]
        for name, column in zip(self._means, columns, strict=False):
            values = [value for value in column if value is not None]
            if not values:
                continue
            seconds = all_seconds
            if len(values) < len(column):
                seconds = [time for time, value in zip(all_seconds, column, strict=True) if value is not None]
            total, weight = sum(map(mul, values, seconds)), sum(seconds)
            self._means[name].add(total, weight)
            self._peaks[name] = max(*values, self._peaks.get(name, -math.inf))
            if name in self._buckets:
                self._buckets[name].setdefault(self._bucket, Mean()).add(total, weight)

    def halve(self) -> None:
        """Joins the buckets in pairs."""
        self._settle()
        for name, buckets in self._buckets.items():
            self._buckets[name] = {}
            for bucket, mean in buckets.items():
                self._buckets[name].setdefault(bucket // 2, Mean()).add(mean.total, mean.weight)

    def mean(self, name: str) -> float | None:
        self._settle()
        return self._means[name].value

    def integral(self, name: str) -> float | None:
        """Over seconds."""
        return None if self.mean(name) is None else self._means[name].total

    def peak(self, name: str) -> float | None:
        self._settle()
        return self._peaks.get(name)

    def series(self, name: str, buckets: range) -> list[float | None]:
        self._settle()
        known = self._buckets[name]
        return [known[bucket].value if bucket in known else None for bucket in buckets]
