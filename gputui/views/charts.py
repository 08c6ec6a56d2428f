"""One card's utilization and memory over time."""

import math
from collections.abc import Callable, Sequence

from gputui.gpu.cuda_order import Unit
from gputui.model.history import Moment, downsample
from gputui.model.metrics import gpu_traces
from gputui.system import formats
from gputui.views import trace
from gputui.views.spans import Line, fit, side_by_side, spread

LABEL_WIDTH = 7
STACKED_FROM = 16  # rows from which two wide charts read better than two narrow ones
SPAN_STEP = 60  # a short history is stretched over the chart, which then grows by this many samples
LEAST_HEIGHT = 4
MIDDLE_MARK_FROM = 5

Series = tuple[str, list[float], str]  # the name, a value for each dot across, and the style


def history_charts(moment: Moment, unit: Unit, zoom: int, width: int, height: int) -> list[Line]:
    """`zoom` is the number of samples in a dot."""
    stacked = height >= STACKED_FROM
    chart_width = width if stacked else width // 2
    dots = min(2 * canvas_width(chart_width), -(-max(moment.slot, 1) // SPAN_STEP) * SPAN_STEP)
    memory = unit.mig or unit.gpu

    def values(metric: str, mig: int | None = None) -> list[float]:
        end = moment.slot + -moment.slot % zoom  # groups keep their members as time moves on
        recent = moment.history.window((metric, unit.gpu.index, mig), moment.slot, dots * zoom - (end - moment.slot))
        return downsample(recent, zoom)

    span = formats.duration(dots * zoom * moment.history.interval)
    instance = unit.mig.index if unit.mig else None
    activity = [(metric.legend, values(metric.name), metric.style) for metric in gpu_traces("percent")]
    used = [(metric.legend, values(metric.name, instance), metric.style) for metric in gpu_traces("bytes")]
    heights = (height - height * 2 // 5, height * 2 // 5) if stacked else (height, height)
    ends = (f"{span} ago", "now")
    charts = [
        chart(activity, 100, formats.percent, ends, chart_width, heights[0]),
        chart(used, memory.memory_total or 1, formats.size, ends, chart_width, heights[1]),
    ]
    return charts[0] + charts[1] if stacked else side_by_side(charts, chart_width)


def canvas_width(chart_width: int) -> int:
    return max(chart_width - LABEL_WIDTH - 2, 2)


def chart(
    series: Sequence[Series], top: float, label: Callable[[float], str], ends: tuple[str, str], width: int, height: int
) -> list[Line]:
    """A chart from zero to `top`, with its legend between the labels of its two `ends`."""
    shown = [(name, values, style) for name, values, style in series if not all(map(math.isnan, values))]
    inner = canvas_width(width)
    spare = height % 2 if height > MIDDLE_MARK_FROM else 0  # an odd number of rows has one at exactly half
    rows = height - 1 - spare
    if any(len(values) - sum(map(math.isnan, values)) > 1 for _, values, _ in shown):
        canvas = trace.draw([(values, style) for _, values, style in shown], top, inner, rows)
    else:
        canvas = [[] for _ in range(rows)]
    legend: Line = [span for name, _, style in reversed(shown) for span in (("━ ", style), (name + "  ", ""))]
    legend = legend or [(f"{series[-1][0]}: not measured", "muted")]
    marks = {rows - 1: "0", 0: label(top)} if shown else {}
    if shown and rows >= MIDDLE_MARK_FROM:
        marks[rows // 2] = label(top / 2)
    return [*[[]] * spare, *with_axis(canvas, marks), axis_caption(ends, legend, inner)]


def with_axis(canvas: list[Line], marks: dict[int, str]) -> list[Line]:
    return [
        [(fit(marks.get(row, ""), LABEL_WIDTH, right=True), "muted"), ("┤" if marks.get(row) else "│", "faint"), *line]
        for row, line in enumerate(canvas)
    ]


def axis_caption(ends: tuple[str, str], legend: Line, inner: int) -> Line:
    start: Line = [(ends[0] + "   ", "muted")] if inner >= 44 else []
    return [(" " * (LABEL_WIDTH + 1), ""), *spread([*start, *legend], [(ends[1], "muted")], inner)]
