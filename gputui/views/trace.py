"""Evenly spaced readings as lines of braille dots.

These charts are redrawn for as long as the screen is open, where plotext would cost more than all else together.
"""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from gputui.views.glyphs import BRAILLE
from gputui.views.spans import Line

_LEFT, _RIGHT = _HALVES = (0x01, 0x02, 0x04, 0x40), (0x08, 0x10, 0x20, 0x80)  # a cell's dots, from the top
_WITH_BOTH = [bytes(dots | left | right for dots in range(256)) for left, right in zip(_LEFT, _RIGHT, strict=True)]
_LETTERS = " " + "".join(chr(BRAILLE + dots) for dots in range(1, 256))
_ONE_COLOR = re.compile(rb"\0*([^\0])(?:\1|\0)*")


def draw(traces: Sequence[tuple[Sequence[float], str]], top: float, width: int, height: int) -> list[Line]:
    """A trace is values from 0 to `top`, at most two for each cell across, and a style. NaN breaks its line."""
    canvas, floor = _Canvas(width, height), 4 * height - 1
    for color, (values, _) in enumerate(traces, 1):
        levels = _levels(values, top, floor)
        for first, last, level, joins in _runs(levels, 2 * width):
            if joins:
                canvas.slope(*joins, first, level, color)
            canvas.flat(first, last, level, color)
    return canvas.lines([style for _, style in traces])


def _levels(values: Sequence[float], top: float, floor: int) -> list[int | None]:
    """Each value's row of dots, counted from the top."""
    levels: list[int | None] = []
    for value in values:
        if math.isnan(value):
            levels.append(None)
        elif value < 0:
            levels.append(floor)
        elif value > top:
            levels.append(0)
        else:
            levels.append(floor - round(floor * (value / top)))
    return levels


def _runs(levels: Sequence[int | None], across: int) -> Iterator[tuple[int, int, int, tuple[int, int] | None]]:
    """The first and last dot of each stretch at one level, that level, and the point at which the one before ended."""
    step, stop, end = (across - 1) / max(len(levels) - 1, 1), 0, None
    for level, run in groupby(levels):
        start, stop = stop, stop + len(list(run))
        if level is None:
            end = None
        else:
            last = round((stop - 1) * step)
            yield round(start * step), last, level, end
            end = (last, level)


class _Canvas:
    """Dots are counted from the top left. A cell has one colour, which is the last that was used in it."""

    def __init__(self, width: int, height: int) -> None:
        self._width = width
        self._dots, self._colors = bytearray(width * height), bytearray(width * height)

    def dot(self, x: int, y: int, color: int) -> None:
        cell = (y >> 2) * self._width + (x >> 1)
        self._dots[cell] |= _HALVES[x & 1][y & 3]
        self._colors[cell] = color

    def flat(self, first: int, last: int, y: int, color: int) -> None:
        self.dot(first, y, color)
        if last > first:
            self.dot(last, y, color)
            row = (y >> 2) * self._width
            whole = slice(row + (first + 1 >> 1), row + (last + 1 >> 1))
            self._dots[whole] = self._dots[whole].translate(_WITH_BOTH[y & 3])
            self._colors[whole] = bytes([color]) * (whole.stop - whole.start)

    def slope(self, x0: int, y0: int, x1: int, y1: int, color: int) -> None:
        """The dots between two points."""
        steps = max(x1 - x0, abs(y1 - y0))
        for step in range(1, steps):
            self.dot(x0 + round((x1 - x0) * step / steps), y0 + round((y1 - y0) * step / steps), color)

    def lines(self, styles: Sequence[str]) -> list[Line]:
        lines: list[Line] = []
        for start in range(0, len(self._dots), self._width):
            stop = start + len(self._colors[start : start + self._width].rstrip(b"\0"))
            runs = _ONE_COLOR.finditer(self._colors, start, stop) if stop > start else ()
            lines.append([(self._text(*run.span()), styles[run[1][0] - 1]) for run in runs])
        return lines

    def _text(self, start: int, stop: int) -> str:
        return self._dots[start:stop].decode("latin-1").translate(_LETTERS)
