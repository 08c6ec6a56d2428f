"""A recording's summary as JSON."""

from collections.abc import Iterable
from typing import Any

from gputui.export.findings_json import finding_json
from gputui.export.stacks_json import groups_json
from gputui.model.events import Event
from gputui.model.metrics import Metric
from gputui.model.series import Series
from gputui.recording.summary import CARD_MEANS, PROCESS_MEANS, USE_MEANS, CardSummary, ProcessSummary, Summary
from gputui.views.report import PERCENTILES, listed_processes


def report_json(summary: Summary, warnings: list[str]) -> dict[str, Any]:
    return {
        "version": 1,
        "start": summary.start,
        "end": summary.end,
        "samples": summary.samples,
        "gpus": [_card(card) for card in summary.cards.values()],
        "processes": [_process(row) for row in listed_processes(summary)],
        "events": [_event(event) for event in summary.events],
        "event_counts": dict(summary.kinds),
        "scalars": [_series(found.series) for _, found in sorted(summary.scalars.items())],
        "findings": [finding_json(finding) for finding in summary.findings],
        "warnings": warnings,
    }


def _rounded(value: float | None, digits: int = 2) -> float | None:
    return None if value is None else round(value, digits)


def _finite(value: float | str) -> float | None:
    return None if isinstance(value, str) else value


def _means(row: CardSummary | ProcessSummary, metrics: Iterable[Metric]) -> dict[str, float | None]:
    return {
        f"{metric.name}_mean": _rounded(row.means[metric.name].value, 6 if metric.unit == "seconds" else 2)
        for metric in metrics
    }


def _card(card: CardSummary) -> dict[str, Any]:
    return {
        "host": card.host,
        "index": card.gpu.index,
        "uuid": card.gpu.uuid,
        "name": card.gpu.name,
        "util_mean": _rounded(card.util_mean),
        **_means(card, CARD_MEANS),
        **{f"util_p{share}": card.percentile(share) for share in PERCENTILES},
        "memory_peak": card.memory_peak,
        "memory_total": card.gpu.memory_total,
        "idle_hours": _rounded(card.idle_hours, 6),
        "energy_wh": _rounded(card.watt_hours, 4),
    }


def _process(row: ProcessSummary) -> dict[str, Any]:
    return {
        "host": row.host,
        **{key: getattr(row.process, key) for key in ("pid", "user", "command", "rank", "job")},
        "gpus": sorted(row.gpus),
        "start": row.start,
        "end": row.end,
        "memory_peak": row.memory_peak,
        **_means(row, (*USE_MEANS, *PROCESS_MEANS)),
    }


def _event(event: Event) -> dict[str, Any]:
    return {
        **{key: getattr(event, key) for key in ("time", "kind", "host", "text", "gpu", "pid", "seconds")},
        "groups": groups_json(event.dumps),
    }


def _series(series: Series) -> dict[str, Any]:
    return {
        **{key: getattr(series, key) for key in ("run", "tag", "count", "not_finite")},
        "step": series.last.step,
        "last": _finite(series.last.value),
        "least": _finite(series.least),
        "greatest": _finite(series.greatest),
    }
