"""A recorded series, in memory that does not grow with it."""

import math
from collections import deque
from dataclasses import replace

from gputui.model.series import RATE_OVER, NewPoints, Point, Series

MOST_POINTS = 400
MOST_LATELY = 20_000  # more than a recorder stores in that time


class ScalarSummary:
    def __init__(self, new: NewPoints) -> None:
        self.points: list[Point] = []
        self.series = Series(new.run, new.tag, Point(new.steps[0], new.times[0], new.values[0]))
        self._stride = 1
        self._lately: deque[Point] = deque(maxlen=MOST_LATELY)

    def add(self, new: NewPoints) -> None:
        series = self.series
        points = list(map(Point, new.steps, new.times, new.values))
        for count, point in enumerate(points, series.count):
            if self._lately and point.step < self._lately[-1].step:  # the run was resumed
                self._lately.clear()
                while self.points and self.points[-1].step >= point.step:
                    self.points.pop()
            self._lately.append(point)
            while len(self._lately) > 1 and self._lately[1].time <= point.time - RATE_OVER:
                self._lately.popleft()
            if count % self._stride == 0:
                self.points.append(point)
            if len(self.points) > MOST_POINTS:
                self.points, self._stride = self.points[::2], 2 * self._stride
        values = [float(value) for value in new.values]
        finite = list(filter(math.isfinite, (*values, float(series.least), float(series.greatest))))
        first, last = self._lately[0], points[-1]
        self.series = replace(
            series,
            last=last,
            count=series.count + len(points),
            not_finite=series.not_finite + sum(not math.isfinite(value) for value in values),
            least=min(finite) if finite else "nan",
            greatest=max(finite) if finite else "nan",
            rate=last.rate_since(first),
        )

    @property
    def values(self) -> list[float]:
        return [float(point.value) for point in (*self.points, self.series.last)]
