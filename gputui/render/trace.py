"""Evenly spaced readings as lines of braille dots.

These charts are redrawn for as long as the screen is open, where plotext would cost more than all else together.
"""

import math
import re
from collections.abc import Sequence
from itertools import pairwise

from gputui.render.glyphs import BRAILLE
from gputui.render.spans import Line

_DOTS = ((0x01, 0x02, 0x04, 0x40), (0x08, 0x10, 0x20, 0x80))  # a cell's left and right halves, from the top
_LETTERS = " " + "".join(chr(BRAILLE + dots) for dots in range(1, 256))
_ONE_INK = re.compile(rb"\0*([^\0])(?:\1|\0)*")


def draw(traces: Sequence[tuple[Sequence[float], str]], top: float, width: int, height: int) -> list[Line]:
    """A trace is values from 0 to `top`, and a style. NaN breaks a line. The last gives a shared cell its style."""
    dots, inks = [bytearray(width) for _ in range(height)], [bytearray(width) for _ in range(height)]
    floor = 4 * height - 1
    for ink, (values, _) in enumerate(traces, 1):
        before = None
        for x, value in enumerate(_stretched(values, 2 * width)):
            if math.isnan(value):
                before = None
                continue
            level = floor - round(floor * (0 if value < 0 else 1 if value > top else value / top))
            cell, half = x >> 1, _DOTS[x & 1]
            for y in (
                (level,) if before is None or before == level else range(level, before, 1 if before > level else -1)
            ):
                row = y >> 2
                dots[row][cell] |= half[y & 3]
                inks[row][cell] = ink
            before = level
    return [
        [
            (row[run.start() : run.end()].decode("latin-1").translate(_LETTERS), traces[run[1][0] - 1][1])
            for run in _ONE_INK.finditer(row_inks.rstrip(b"\0"))
        ]
        for row, row_inks in zip(dots, inks, strict=True)
    ]


def _stretched(values: Sequence[float], count: int) -> Sequence[float]:
    """A value for each dot across, from at most as many."""
    if len(values) == count:
        return values
    stretched = [math.nan] * count
    places = [(round(at * (count - 1) / max(len(values) - 1, 1)), value) for at, value in enumerate(values)]
    for (left, first), (right, second) in pairwise(places):
        if not math.isnan(second - first):
            stretched[left:right] = [first + (second - first) * x / (right - left) for x in range(right - left)]
    for place, value in places:
        stretched[place] = value
    return stretched
