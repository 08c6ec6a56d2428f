"""Scalars as tables and as a line."""

import math
from collections.abc import Sequence

from gputui.model.series import Series, Value
from gputui.system import formats
from gputui.views.spans import Line, Span, joined
from gputui.views.table import Column, Elastic, Table

RUN_STYLES = ("accent", "sm", "util", "memory", "power", "text")


def value_text(value: Value, digits: int = 5) -> str:
    number = float(value)
    return "NaN" if math.isnan(number) else f"{number:.{digits}g}"


def value_span(value: Value, style: str = "", digits: int = 5) -> Span:
    return value_text(value, digits), style if math.isfinite(float(value)) else "bad bold reverse"


def axis_label(value: float) -> str:
    """In at most seven cells."""
    if 10**4 <= abs(value) < 10**6 - 1:
        return f"{value:.0f}"
    for digits in (4, 3, 2):
        text = f"{value:.{digits}g}".replace("e-0", "e-").replace("e+0", "e")
        if len(text) <= 7:
            return text
    return f"{value:.0e}"


def rate_text(rate: float | None) -> str:
    if rate is None:
        return ""
    return f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}"


def flaws(series: Series) -> Line:
    broken: Line = [(f"{series.not_finite:,} NaN or inf", "bad bold reverse")] if series.not_finite else []
    return joined((broken, [(f"{series.hidden:,} hidden", "muted")] if series.hidden else []), (" ", ""))


def figure_columns(now: float) -> list[Column[Series]]:
    def extreme(value: Value) -> Span:
        return "" if math.isnan(float(value)) else value_text(value), ""

    return [
        Column("STEP", lambda series: (str(series.last.step), "")),
        Column("LAST", lambda series: value_span(series.last.value, "bold")),
        Column("LEAST", lambda series: extreme(series.least), priority=50),
        Column("GREATEST", lambda series: extreme(series.greatest), priority=50),
        Column("STEPS/S", lambda series: (rate_text(series.rate), ""), priority=40),
        Column("AGE", lambda series: (formats.duration(now - series.last.time), "muted"), priority=60),
    ]


def name_columns(width: int) -> list[Column[Series]]:
    return [
        Column("RUN", lambda series: (series.run, "muted"), right=False, most=width // 4),
        Column("TAG", lambda series: (series.tag, ""), right=False, most=width // 3),
    ]


FLAWS = Elastic[Series]("", lambda series, _: flaws(series), 13, 40)


def series_table(rows: Sequence[Series], now: float, width: int) -> Table[Series]:
    return Table([*name_columns(width), *figure_columns(now), FLAWS], rows, width)


def progress_line(series: Series, now: float) -> Line:
    """For the main screen."""
    facts: list[Line] = [
        [("step ", "muted"), (f"{series.last.step:,}", "bold")],
        [(rate_text(series.rate), "bold"), (" steps/s", "muted")] if series.rate is not None else [],
        [(f"{series.tag} ", "muted"), value_span(series.last.value, "accent bold")],
        flaws(series)[:1] if series.not_finite else [],
        [(f"{formats.duration(now - series.last.time)} ago", "muted")],
    ]
    return joined(facts, (" · ", "muted"))
