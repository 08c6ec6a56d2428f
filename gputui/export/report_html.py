"""A recording's summary as one page that needs no script and no network."""

import html
import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from gputui.model.events import FAULTS
from gputui.model.metrics import Unit, gpu_traces
from gputui.model.series import Series
from gputui.recording.summary import CardSummary, ProcessSummary, Summary
from gputui.system import formats
from gputui.system.text import clean
from gputui.views import report, scalars
from gputui.views.findings import finding_lines
from gputui.views.spans import Line, Span
from gputui.views.stacks import dump_lines
from gputui.views.table import Column

WIDTH, HEIGHT, LEFT = 520, 130, 46


def escape(text: str) -> str:
    return html.escape(clean(text))


def _table(columns: Sequence[Column[Any]], rows: Iterable[Any]) -> str:
    def side(column: Column[Any]) -> str:
        return "right" if column.right else column.name

    head = "".join(f'<th class="{side(column)}">{column.title}</th>' for column in columns)
    cells = ([(column, *column.cell(row)) for column in columns] for row in rows)
    body = ("".join(f'<td class="{side(c)} {style}">{escape(text)}</td>' for c, text, style in row) for row in cells)
    return f'<div class="scroll"><table><tr>{head}</tr>{"".join(f"<tr>{row}</tr>" for row in body)}</table></div>'


def preformatted(lines: Iterable[Line]) -> str:
    rows = ("".join(f'<span class="{style}">{escape(text)}</span>' for text, style in line) for line in lines)
    return "<pre>" + "\n".join(rows) + "</pre>"


def chart(
    series: Sequence[tuple[str, Sequence[float], str]],
    limits: tuple[float, float],
    label: Callable[[float], str],
    ends: tuple[str, str],
    marks: Iterable[float] = (),
) -> str:
    """`marks` are fractions of the way across."""
    across, down, (low, high) = WIDTH - LEFT - 4, HEIGHT - 26, limits
    parts = []
    for level in (0, 0.5, 1):
        y = 6 + down * (1 - level)
        parts.append(f'<path class="faint" style="stroke-width:.5" d="M{LEFT} {y}h{across}"/>')
        parts.append(
            f'<text x="{LEFT - 6}" y="{y + 4}" text-anchor="end">{escape(label(low + (high - low) * level))}</text>'
        )
    parts += [f'<path class="bad" stroke-dasharray="3 4" d="M{LEFT + across * mark:.1f} 6v{down}"/>' for mark in marks]
    legend = []
    for name, values, style in series:
        steps, drawing = [], False
        for at, value in enumerate(values):
            if math.isfinite(value):
                x, y = LEFT + across * at / max(len(values) - 1, 1), 6 + down * (1 - (value - low) / (high - low or 1))
                steps.append(f"{'L' if drawing else 'M'}{x:.1f} {y:.1f}{'' if drawing else 'h0'}")
            drawing = math.isfinite(value)
        if steps:
            parts.append(f'<path class="{style}" d="{"".join(steps)}"/>')
            legend.append(f'<tspan class="{style}" fill="currentColor">{escape(name)}</tspan>')
    for x, anchor, text in (
        (LEFT, "start", escape(ends[0])),
        (LEFT + across / 2, "middle", " · ".join(reversed(legend))),
        (LEFT + across, "end", escape(ends[1])),
    ):
        parts.append(f'<text x="{x}" y="{HEIGHT - 4}" text-anchor="{anchor}">{text}</text>')
    return f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img">{"".join(parts)}</svg>'


def _card_charts(summary: Summary, card: CardSummary) -> str:
    ends = (formats.clock(summary.start), formats.clock(summary.end))
    faults = (e for e in summary.events if e.kind in FAULTS and e.host == card.host and e.gpu in (None, card.gpu.index))
    marks = {round((event.time - summary.start) / (summary.end - summary.start or 1), 3) for event in faults}

    def traces(unit: Unit) -> list[tuple[str, list[float], str]]:
        return [(metric.legend, summary.series([card], metric.name), metric.style) for metric in gpu_traces(unit)]

    return (
        f'<h3>GPU {escape(report.card_label(summary, card))}</h3><div class="charts">'
        + chart(traces("percent"), (0, 100), formats.percent, ends, sorted(marks))
        + chart(traces("bytes"), (0, card.gpu.memory_total or card.memory_peak or 1), formats.size, ends)
        + "</div>"
    )


def _not_finite(series: Series) -> Span:
    return f"{series.not_finite} NaN or inf" if series.not_finite else "", "bad bold"


def _scalars(summary: Summary) -> str:
    found = [series for _, series in sorted(summary.scalars.items())]
    columns = [*scalars.name_columns(0), *scalars.figure_columns(summary.end)[:-1]]
    columns.append(Column("", _not_finite))
    charts = (
        chart(
            [(f"{each.series.run} {each.series.tag}", each.values, "accent")],
            (float(each.series.least), float(each.series.greatest)),
            scalars.axis_label,
            (f"step {each.points[0].step}", str(each.series.last.step)),
        )
        for each in found
        if each.points and each.series.not_finite < each.series.count
    )
    return (
        f'{_table(columns, (each.series for each in found))}<div class="charts">{"".join(charts)}</div>'
        if found
        else ""
    )


def _events(summary: Summary) -> str:
    stacked = report.with_new_stacks(summary.events)
    rows = (
        f'<tr><td class="muted">{formats.clock(event.time, report.DATE)}</td>'
        f'<td class="{"bad bold" if event.kind in FAULTS else "muted"}">{escape(event.kind)}</td>'
        f'<td class="long" style="width:80%">{escape(report.event_text(summary, event))}'
        f"{preformatted(dump_lines(event.dumps, 120, all_threads=False)) if at in stacked else ''}</td></tr>"
        for at, event in enumerate(summary.events)
    )
    return f"<table>{''.join(rows)}</table>" if summary.events else "<p>None.</p>"


def page(summary: Summary, warnings: Sequence[str], light: dict[str, str], dark: dict[str, str]) -> str:
    def variables(colors: dict[str, str]) -> str:
        return ":root{" + "".join(f"--{role}:{color};" for role, color in colors.items()) + "}"

    style = Path(__file__).with_name("report.css").read_text()
    classes = "".join(f".{role}{{color:var(--{role})}}" for role in light)
    command = Column[ProcessSummary]("COMMAND", lambda row: (row.process.command or "", ""), right=False, name="long")
    sections = {
        "Findings": "".join(preformatted(finding_lines([found], 120)) for found in summary.findings[:30]),
        "Utilization by GPU": _table(report.card_columns(summary), summary.cards.values()),
        "Over time": "".join(_card_charts(summary, card) for card in summary.cards.values()),
        "Processes": _table([*report.process_columns(summary), command], report.listed_processes(summary)),
        "Scalars": _scalars(summary),
        "Events": _events(summary),
    }
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
        f"<title>gputui report</title><style>{variables(light)}@media(prefers-color-scheme:dark){{{variables(dark)}}}"
        f'{style}{classes}</style><h1>gputui report</h1><p class="muted">{escape(report.headline(summary))}</p>'
        + "".join(f'<p class="warn">{escape(warning)}</p>' for warning in warnings)
        + "".join(f"<h2>{title}</h2>{body}" for title, body in sections.items() if body)
        + "</html>\n"
    )
