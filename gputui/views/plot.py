"""The only user of plotext, which is slow to import: import this module when a chart is first shown."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import plotext

from gputui.views.spans import Line

_CODE = re.compile(r"\x1b\[([0-9;]*)m")
_FIRST_COLOR = 16  # curves are drawn in numbered colours, which are then read back as styles


class Curve(NamedTuple):
    xs: Sequence[float]
    ys: Sequence[float]  # a value that is not finite breaks the line
    style: str


def draw(
    curves: Sequence[Curve], x_range: tuple[float, float], y_range: tuple[float, float], width: int, height: int
) -> list[Line]:
    """Only the canvas. Later curves are drawn over earlier ones."""
    figure = plotext.figure
    plotext.terminal.limit(False, False)
    figure.clear()
    figure.plot_size(width, height)
    figure.axes(False)
    drawn = [_add(figure, curve, _FIRST_COLOR + number) for number, curve in enumerate(curves)]
    if not any(drawn):
        return [[] for _ in range(height)]
    for axis, (low, high), dots in (("x", x_range, 2 * width), ("y", y_range, 4 * height)):
        # Half a dot of margin puts the two limits on the outermost dots.
        margin = (high - low) / max(dots - 1, 1) / 2
        ruler = figure.ruler(axis)
        ruler.lim(low - margin, high + margin)
        ruler.alignment(lim="edge")
        ruler.frequency(0)
    styles = {f"38;5;{_FIRST_COLOR + number}": curve.style for number, curve in enumerate(curves)}
    return [_read_back(row, styles) for row in figure.build().string().split("\n")[:height]]


def _add(figure: "plotext.figure", curve: Curve, color: int) -> bool:
    known = [at for at, y in enumerate(curve.ys) if math.isfinite(y)]
    if not known:
        return False
    marker = plotext.marker("braille", plotext.pixel(foreground=color))
    signal = figure.signal([curve.xs[at] for at in known], [curve.ys[at] for at in known], marker=marker).lines()
    for position in range(1, len(known)):
        if known[position] - known[position - 1] > 1:
            signal.line(position, False)
    figure.draw(signal)
    return True


def _read_back(row: str, styles: dict[str, str]) -> Line:
    line: Line = []
    style = ""
    for position, piece in enumerate(_CODE.split(row)):
        if position % 2:
            style = styles.get(piece, style)
        elif piece and line and line[-1][1] == style:
            line[-1] = (line[-1][0] + piece, style)
        elif piece:
            line.append((piece, style))
    return line
