"""Draws the scalars panel's charts. plotext is slow to import and to draw with, so this runs in the background."""

import threading
from typing import NamedTuple

from gputui.model.history import Moment
from gputui.model.series import Scalars, Series, View
from gputui.system import formats
from gputui.views import scalar_charts
from gputui.views.spans import Line, joined, side_by_side

MOST_RUNS_UNREMARKED = 5
GPU_CHARTS_FROM = 8  # rows

_plotting = threading.Lock()  # plotext has one figure, and a panel that was closed may still be drawing


class Charts(NamedTuple):
    answer: Scalars
    view: View  # that was answered
    selected: int
    logarithmic: bool

    def series_of(self, tag: str) -> list[Series]:
        return [series for series in self.answer.series if series.tag == tag]

    @property
    def axes(self) -> scalar_charts.Axes:
        view = self.view
        return scalar_charts.Axes(view.by_time, self.logarithmic, view.smoothing > 0, view.window, view.cursor)


def grid(charts: Charts, across: int, down: int, width: int, height: int) -> list[Line]:
    answer, view = charts.answer, charts.view
    marks = scalar_charts.run_marks(answer.series)
    legend = [(" ", ""), *joined(([(f"{number} {run}", style)] for run, (number, style) in marks.items()), ("  ", ""))]
    if len(answer.runs) > len(marks) > MOST_RUNS_UNREMARKED:
        legend.append((f"  the newest of {formats.counted(len(answer.runs), 'run')}", "muted"))
    size = (width // across, max((height - 1) // down, 3))
    tags = answer.tags[view.first_tag : view.first_tag + view.tag_count]
    with _plotting:
        cells = [
            scalar_charts.small_chart(tag, charts.series_of(tag), marks, at == charts.selected, charts.axes, *size)
            for at, tag in enumerate(tags, view.first_tag)
        ]
    lines = [legend]
    for first in range(0, len(cells), across):
        lines += side_by_side(cells[first : first + across], size[0])
    return lines


def one_chart(charts: Charts, moment: Moment, gpu: int | None, width: int, height: int) -> list[Line]:
    tag, axes = charts.answer.tags[charts.selected], charts.axes
    rows = charts.series_of(tag)
    marks = scalar_charts.run_marks(rows)
    table = scalar_charts.legend_table(rows, marks, charts.answer.time, width)
    above = [[(" " + tag, "bold")], table.heading(), *table.lines()]
    room, below = height - len(above) - 1, []
    if axes.by_time and moment.frame.gpus and room >= GPU_CHARTS_FROM:
        card = moment.frame.gpus[0].index if gpu is None else gpu
        below = scalar_charts.gpu_charts(
            moment, card, scalar_charts.extent(rows, axes.window), width, max(room // 4, 2)
        )
    with _plotting:
        canvas = scalar_charts.canvas(rows, marks, axes, width, max(room - len(below), 2))
    return [*above, *canvas, *below, scalar_charts.caption(rows, axes, width)]
