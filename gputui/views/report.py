"""A recording's summary as lines. The tables also serve the HTML page."""

import math
from collections.abc import Collection, Iterable
from typing import TypeVar

from gputui.model.events import FAULTS, Event
from gputui.model.history import downsample
from gputui.model.metrics import Metric, Unit, gpu_traces
from gputui.model.series import Series
from gputui.recording.summary import CARD_MEANS, PROCESS_MEANS, USE_MEANS, CardSummary, ProcessSummary, Summary
from gputui.stacks import groups
from gputui.system import formats
from gputui.views import charts, glyphs, scalars
from gputui.views.findings import finding_lines
from gputui.views.spans import UNLIMITED, Line, rule, wrap
from gputui.views.stacks import dump_lines
from gputui.views.table import Column, Elastic, Table

PERCENTILES = (5, 50, 95)
DATE = "%Y-%m-%d %H:%M:%S"
MOST_FINDINGS_SHOWN = 10
MOST_EVENTS_SHOWN = 60
MOST_HOSTS_NAMED = 3

Row = TypeVar("Row", CardSummary, ProcessSummary)


def _decimal(value: float | None, digits: int, unit: str = "") -> str:
    return formats.UNKNOWN if value is None else f"{value:.{digits}f}{unit}"


def _energy(watt_hours: float | None) -> str:
    if watt_hours and watt_hours >= 1000:
        return _decimal(watt_hours / 1000, 2, " kWh")
    return _decimal(watt_hours, 1, " Wh")


def _sum(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def many_hosts(summary: Summary) -> bool:
    return len({host for host, _ in summary.cards}) > 1


def card_label(summary: Summary, card: CardSummary) -> str:
    return f"{card.host}:{card.gpu.index}" if many_hosts(summary) else str(card.gpu.index)


def headline(summary: Summary) -> str:
    cards = list(summary.cards.values())
    hosts = list(dict.fromkeys(card.host for card in cards))
    where = ", ".join(hosts) if len(hosts) <= MOST_HOSTS_NAMED else f"{len(hosts)} nodes"
    facts = (
        f"{formats.counted(len(cards), 'GPU')} on {where}" if cards else "No GPU",
        f"{formats.clock(summary.start, DATE)} for {formats.duration(summary.end - summary.start)}",
        formats.counted(summary.samples, "sample"),
        f"{_decimal(_sum([card.idle_hours for card in cards]), 2)} idle GPU-hours",
        _energy(_sum([card.watt_hours for card in cards])),
    )
    return " · ".join(facts)


def _mean_columns(metrics: Iterable[Metric], rows: Collection[Row]) -> list[Column[Row]]:
    def column(metric: Metric) -> Column[Row]:
        return Column(
            metric.title,
            lambda row: (metric.format(row.means[metric.name].value), metric.style),
            priority=metric.priority,
        )

    def measured(metric: Metric) -> bool:
        return any(row.means[metric.name].value is not None for row in rows)

    return [column(metric) for metric in metrics if not metric.optional or measured(metric)]


def card_columns(summary: Summary) -> list[Column[CardSummary]]:
    def percentile(share: int) -> Column[CardSummary]:
        return Column(f"P{share}", lambda card: (formats.percent(card.percentile(share)), ""), priority=60)

    return [
        Column("GPU", lambda card: (card_label(summary, card), "bold")),
        Column("NAME", lambda card: (formats.card_name(card.gpu.name), ""), right=False, priority=20),
        Column("MEAN", lambda card: (formats.percent(card.util_mean), "util bold")),
        *map(percentile, PERCENTILES),
        *_mean_columns(CARD_MEANS, summary.cards.values()),
        Column("PEAK MEMORY", lambda card: (formats.used_of(card.memory_peak, card.gpu.memory_total), "memory")),
        Column("IDLE", lambda card: (_decimal(card.idle_hours, 2, " h"), "")),
        Column("ENERGY", lambda card: (_energy(card.watt_hours), "power")),
    ]


def process_columns(summary: Summary) -> list[Column[ProcessSummary]]:
    host = Column[ProcessSummary]("HOST", lambda row: (row.host, ""), right=False)
    columns: list[Column[ProcessSummary]] = [
        Column("PID", lambda row: (str(row.process.pid), "")),
        Column("USER", lambda row: (row.process.user or "", ""), right=False, most=12, priority=30),
        Column("GPU", lambda row: (groups.spans(row.gpus), "")),
        Column("RANK", lambda row: ("" if row.process.rank is None else str(row.process.rank), ""), priority=40),
        Column("FROM", lambda row: (formats.clock(row.start), ""), priority=20),
        Column("FOR", lambda row: (formats.duration(row.end - row.start), "")),
        Column("PEAK", lambda row: (formats.size(row.memory_peak), "memory")),
        *_mean_columns((*USE_MEANS, *PROCESS_MEANS), summary.processes.values()),
    ]
    return [host, *columns] if many_hosts(summary) else columns


def listed_processes(summary: Summary) -> list[ProcessSummary]:
    return sorted(summary.processes.values(), key=lambda row: (row.start, row.host, row.process.pid))


def event_text(summary: Summary, event: Event) -> str:
    lasted = f" (after {formats.duration(event.seconds)})" if event.seconds and event.kind != "gap" else ""
    host = f"{event.host}: " if many_hosts(summary) else ""
    return host + event.text + lasted


def with_new_stacks(events: list[Event]) -> set[int]:
    """The stalls whose stacks are not those of the stall before."""
    found, before = set(), None
    for at, event in enumerate(events):
        stacks = [(dump.pid, [call.place for call in dump.main]) for dump in event.dumps if dump.worker_of is None]
        if event.kind == "stall" and stacks and stacks != before:
            found.add(at)
            before = stacks
    return found


def _event_lines(summary: Summary, width: int) -> list[Line]:
    events = summary.events
    if len(events) > MOST_EVENTS_SHOWN:
        chosen = set(
            sorted(range(len(events)), key=lambda at: (events[at].kind not in FAULTS, -at))[:MOST_EVENTS_SHOWN]
        )
        events = [event for at, event in enumerate(events) if at in chosen]
    lines: list[Line] = []
    stacked = with_new_stacks(events)
    for at, event in enumerate(events):
        first, *more = wrap(event_text(summary, event), max(width - 26, 20), indent="")
        kind = (f"{event.kind:9}", "bad bold" if event.kind in FAULTS else "muted")
        lines += [[(f" {formats.clock(event.time, '%m-%d %H:%M:%S')}  ", "muted"), kind, *first]]
        lines += [[(" " * 26, ""), *line] for line in more]
        if at in stacked:
            lines += [[("    ", ""), *line] for line in (*dump_lines(event.dumps, width - 4, all_threads=False), [])]
    if left_out := summary.kinds.total() - len(events):
        lines.append([(f" and {left_out:,} more: see `gputui export --csv --table events`", "muted")])
    return lines or [[(" None.", "muted")]]


def _chart_lines(summary: Summary, width: int) -> list[Line]:
    cards = list(summary.cards.values())
    ends = (formats.clock(summary.start), formats.clock(summary.end))

    def values(name: str) -> list[float]:
        series = summary.series(cards, name)
        return downsample(series, -(-len(series) // (2 * charts.canvas_width(width))))

    def traces(unit: Unit) -> list[charts.Series]:
        return [(metric.legend, values(metric.name), metric.style) for metric in gpu_traces(unit)]

    top = max(card.gpu.memory_total or card.memory_peak or 1 for card in cards)
    memory = charts.chart(traces("bytes"), top, formats.size, ends, width, 6)
    return [*charts.chart(traces("percent"), 100, formats.percent, ends, width, 8), *memory]


def report_lines(summary: Summary, width: int) -> list[Line]:
    page = min(width, 120)

    def utilization(card: CardSummary, size: int) -> Line:
        series = summary.series([card], "util")
        merged = downsample(series, -(-len(series) // (2 * size)))
        return [(glyphs.sparkline([merged[at * len(merged) // (2 * size)] for at in range(2 * size)]), "util")]

    def trend(series: Series, size: int) -> Line:
        values, low = summary.scalars[series.run, series.tag].values, float(series.least)
        picked = (values[at * len(values) // (2 * size)] for at in range(2 * size))
        shares = ((value - low) / (float(series.greatest) - low or 1) * 100 for value in picked)
        return [(glyphs.sparkline([share if math.isfinite(share) else math.nan for share in shares]), "accent")]

    def heading(title: str) -> list[Line]:
        return [[], rule([(title, "accent bold")], page)]

    lines = wrap(headline(summary), width, "bold")
    if summary.findings:
        lines += [*heading("Findings"), *finding_lines(summary.findings[:MOST_FINDINGS_SHOWN], width)]
    if summary.cards:
        cards = Table(
            [*card_columns(summary), Elastic("", utilization, 10, 30, priority=10)], list(summary.cards.values()), page
        )
        lines += [*heading("Utilization by GPU"), cards.heading(), *cards.lines()]
        lines += heading("Over time, the mean of all GPUs" if len(summary.cards) > 1 else "Over time")
        lines += _chart_lines(summary, page)
    if summary.processes:
        command = Elastic[ProcessSummary](
            "COMMAND", lambda row, _: [(formats.command(row.process.command), "")], 20, UNLIMITED
        )
        processes = Table([*process_columns(summary), command], listed_processes(summary), width)
        lines += [*heading("Processes"), processes.heading(), *processes.lines()]
        if summary.processes_left_out:
            lines.append([(f" and {summary.processes_left_out:,} short ones", "muted")])
    if rows := [found.series for _, found in sorted(summary.scalars.items())]:
        columns = [*scalars.name_columns(page), *scalars.figure_columns(summary.end)[:-1]]
        table = Table([*columns, Elastic("", trend, 10, 20, priority=10), scalars.FLAWS], rows, page)
        lines += [*heading("Scalars"), table.heading(), *table.lines()]
    return [*lines, *heading("Events"), *_event_lines(summary, width)]
