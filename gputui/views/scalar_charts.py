"""One tag's runs, overlaid."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from gputui.model.history import Moment
from gputui.model.series import Series, Value
from gputui.system import formats
from gputui.views import charts, plot
from gputui.views.scalars import FLAWS, RUN_STYLES, axis_label, figure_columns, value_span
from gputui.views.spans import Line, put, spread
from gputui.views.table import Column, Table


class Axes(NamedTuple):
    by_time: bool = False
    logarithmic: bool = False
    smoothed: bool = False
    window: tuple[float, ...] = ()
    cursor: float | None = None

    def label(self, x: float) -> str:
        return formats.clock(x) if self.by_time else f"{x:,.0f}"


def extent(rows: Sequence[Series], window: tuple[float, ...] = ()) -> tuple[float, float]:
    xs = window or [column.x for series in rows for column in series.columns] or [0]
    return min(xs), max(max(xs), min(xs) + 1)


def run_marks(shown: Sequence[Series]) -> dict[str, tuple[str, str]]:
    """Each run's number and style."""
    runs = sorted({series.run for series in shown})
    return {run: (str(at + 1), RUN_STYLES[at % len(RUN_STYLES)]) for at, run in enumerate(runs)}


def canvas(
    rows: Sequence[Series], marks: dict[str, tuple[str, str]], axes: Axes, width: int, height: int
) -> list[Line]:
    """With its axis. A `!` on the top row marks values that are not finite."""

    def scaled(value: Value) -> float:
        number = float(value)
        if axes.logarithmic:
            return math.log10(number) if 0 < number < math.inf else math.nan
        return max(min(number, 1e300), -1e300) if math.isfinite(number) else math.nan

    inner, (left, right) = charts.canvas_width(width), extent(rows, axes.window)
    spreads = [
        (series, [(c.x, scaled(y)) for c in series.columns for y in dict.fromkeys((c.high, c.low))]) for series in rows
    ]
    means = [(series, [(c.x, scaled(c.smoothed)) for c in series.columns]) for series in rows if axes.smoothed]
    ys = [y for _, points in spreads + means for _, y in points if math.isfinite(y)]
    low, high = (min(ys), max(ys)) if ys else (0, 0)
    if high - low <= abs(high) * 1e-12:
        low, high = low - (abs(low) * 0.1 or 1), high + (abs(high) * 0.1 or 1)

    def across(x: float) -> float:
        return (x - left) / (right - left or 1)

    curves = [
        plot.Curve(
            [across(x) for x, _ in points],
            [(y - low) / (high - low) for _, y in points],
            "faint" if faint else marks[series.run][1],
        )
        for faint, drawn in ((axes.smoothed, spreads), (False, means))
        for series, points in drawn
    ]
    lines = plot.draw(curves, (0, 1), (0, 1), inner, height)

    def cell(x: float) -> int:
        return min(max(int(across(x) * inner), 0), inner - 1)

    if axes.cursor is not None:
        lines = [put(line, cell(axes.cursor), ("│", "muted"), over_blank_only=True) for line in lines]
    for series, points in means or spreads:
        for x in {cell(column.x) for column in series.columns if column.not_finite}:
            lines[0] = put(lines[0], x, ("!", "bad bold reverse"))
        if len(marks) > 1 and (known := [point for point in points if math.isfinite(point[1])]):
            row = min(int((high - known[-1][1]) / (high - low) * height), height - 1)
            lines[row] = put(lines[row], cell(known[-1][0]), (marks[series.run][0][-1], marks[series.run][1] + " bold"))
    levels = {0: high, height - 1: low}
    if height >= 7:
        levels[height // 2] = high - (high - low) * (height // 2) / (height - 1)
    labels = {row: axis_label(10 ** min(y, 308) if axes.logarithmic else y) for row, y in levels.items()}
    return charts.with_axis(lines, labels if ys else {})


def caption(rows: Sequence[Series], axes: Axes, width: int) -> Line:
    left, right = extent(rows, axes.window)
    ends = spread([(axes.label(left), "muted")], [(axes.label(right), "muted")], charts.canvas_width(width))
    return [(" " * (charts.LABEL_WIDTH + 1), ""), *ends]


def small_chart(
    tag: str,
    rows: Sequence[Series],
    marks: dict[str, tuple[str, str]],
    selected: bool,
    axes: Axes,
    width: int,
    height: int,
) -> list[Line]:
    name: Line = [("▶" if selected else " ", "accent"), (tag, "accent bold" if selected else "bold")]
    latest = max(rows, key=lambda series: series.last.time, default=None)
    figures: Line = []
    if any(series.not_finite for series in rows):
        figures += [(" NaN or inf ", "bad bold reverse"), (" ", "")]
    if latest:
        figures.append(value_span(latest.last.value, marks[latest.run][1]))
    return [spread(name, figures, width - 1), *canvas(rows, marks, axes, width, height - 2), caption(rows, axes, width)]


def legend_table(rows: Sequence[Series], marks: dict[str, tuple[str, str]], now: float, width: int) -> Table[Series]:
    def at_cursor(series: Series) -> tuple[str, str]:
        point = series.at_cursor
        return (f"{float(point.value)!r} at {point.step}", marks[series.run][1]) if point else ("", "")

    run = Column[Series]("RUN", lambda s: (f"{marks[s.run][0]} {s.run}", marks[s.run][1]), right=False, most=width // 4)
    cursor = [Column("CURSOR", at_cursor, most=44)] if any(series.at_cursor for series in rows) else []
    return Table([run, *cursor, *figure_columns(now), FLAWS], rows, width)


def gpu_charts(moment: Moment, gpu: int, span: tuple[float, float], width: int, height: int) -> list[Line]:
    """Utilization and memory over the same times as the chart above them."""
    history, card = moment.history, moment.frame.gpu(gpu)
    count = min(max(int((moment.frame.time - span[0]) / history.interval) + 1, 0), moment.slot, 4000)
    times = [moment.frame.time - age * history.interval for age in range(count - 1, -1, -1)]
    inside = [at for at, time in enumerate(times) if time <= span[1]]
    inside = inside[:: len(inside) // (2 * width) + 1]
    total = (card and card.memory_total) or 1
    lines: list[Line] = [[(f" GPU {gpu} ", "bold"), ("━ utilization  ", "util"), ("━ memory", "memory")]]
    for field, style, top, label in (
        ("util", "util", 100, "100%"),
        ("memory_used", "memory", total, formats.size(total)),
    ):
        values = history.window((field, gpu, None), moment.slot, count)
        curve = plot.Curve([times[at] - span[0] for at in inside], [values[at] for at in inside], style)
        drawn = plot.draw([curve], (0, span[1] - span[0] or 1), (0, top), charts.canvas_width(width), height)
        lines += charts.with_axis(drawn, {height - 1: "0", 0: label})
    return lines
