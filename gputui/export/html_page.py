"""One page that needs no network. It runs no script but our own, and can be read without that."""

import base64
import hashlib
import html
import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gputui.config.themes import built_in_colors
from gputui.system.text import clean
from gputui.views.spans import Line
from gputui.views.table import Column

WIDTH, HEIGHT, LEFT = 520, 130, 50


class Axis(NamedTuple):
    labels: Sequence[str]  # one for each value
    name: str = ""  # charts on an axis of one name zoom together


def escape(text: str) -> str:
    return html.escape(clean(text))


def table(columns: Sequence[Column[Any]], rows: Iterable[Any]) -> str:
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
    axis: Axis,
    marks: Iterable[float] = (),
) -> str:
    """`marks` are fractions of the way across."""
    across, down, (low, high) = WIDTH - LEFT - 4, HEIGHT - 26, limits
    series = [(clean(name), values, style) for name, values, style in series if any(map(math.isfinite, values))]
    last = max(len(axis.labels) - 1, 1)
    parts = []
    for level in (0, 0.5, 1):
        y, text = 6 + down * (1 - level), escape(label(value) if (value := low + (high - low) * level) else "0")
        parts.append(f'<path class="faint" style="stroke-width:.5" d="M{LEFT} {y}h{across}"/>')
        parts.append(f'<text x="{LEFT - 6}" y="{y + 4}" text-anchor="end">{text}</text>')
    # The plot has a unit for each value across, so that zooming is a change of its view box.
    parts.append(
        f'<svg class="plot" x="{LEFT}" y="4" width="{across}" height="{down + 4}" viewBox="0 -20 {last} 1040"'
        ' preserveAspectRatio="none">'
    )
    parts += [f'<path class="bad" stroke-dasharray="3 4" d="M{last * mark:.1f} 0v1000"/>' for mark in marks]
    parts += [f'<path class="{style}" d="{_path(values, low, high)}"/>' for _, values, style in series]
    parts.append('<path class="cursor muted"/><rect class="chosen" y="0" height="1000"/></svg>')
    legend = (f'<tspan class="{style}" fill="currentColor">{escape(name)}</tspan>' for name, _, style in series[::-1])
    for x, anchor, text in (
        (LEFT, "start", escape(axis.labels[0])),
        (LEFT + across / 2, "middle", " · ".join(legend)),
        (LEFT + across, "end", escape(axis.labels[-1])),
    ):
        parts.append(f'<text class="{anchor}" x="{x}" y="{HEIGHT - 4}" text-anchor="{anchor}">{text}</text>')
    readings = [
        [name, [label(value) if math.isfinite(value) else "" for value in values]] for name, values, _ in series
    ]
    data = json.dumps({"axis": axis.name, "labels": axis.labels, "series": readings[::-1]}, separators=(",", ":"))
    quoted = html.escape(data, quote=False).replace("'", "&#39;")
    return (
        f"""<svg class="chart" viewBox="0 0 {WIDTH} {HEIGHT}" role="img" data-chart='{quoted}'>{"".join(parts)}</svg>"""
    )


def _path(values: Sequence[float], low: float, high: float) -> str:
    steps, drawing = [], False
    for x, value in enumerate(values):
        if math.isfinite(value):
            y = 1000 * (1 - (value - low) / (high - low or 1))
            steps.append(f"L{x} {y:.0f}" if drawing else f"M{x} {y:.0f}h0")
        drawing = math.isfinite(value)
    return "".join(steps)


def page(title: str, opening: str, sections: Mapping[str, str]) -> str:
    """Sections that are empty are left out."""

    def variables(theme: str) -> str:
        return ":root{" + "".join(f"--{role}:{color};" for role, color in built_in_colors(theme).items()) + "}"

    style, script = (Path(__file__).with_name(name).read_text() for name in ("page.css", "page.js"))
    classes = "".join(f".{role}{{color:var(--{role})}}" for role in built_in_colors("light"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}"><title>{title}</title>'
        f"<style>{variables('light')}@media(prefers-color-scheme:dark){{{variables('dark')}}}{style}{classes}</style>"
        f"<h1>{title}</h1>{opening}"
        + "".join(f"<h2>{name}</h2>{body}" for name, body in sections.items() if body)
        + f'<div id="tip" hidden></div><script>{script}</script></html>\n'
    )
