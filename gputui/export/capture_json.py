"""A capture's summary as JSON."""

from dataclasses import asdict
from typing import Any

from gputui.model.captures import TABLES, CaptureSummary
from gputui.views.capture import caveat_of


def summary_json(summary: CaptureSummary) -> dict[str, Any]:
    tables = {
        name: [
            {"name": r.name, "count": r.count, "total": r.total, "min": r.least, "max": r.most}
            for r in summary.table(name)
        ]
        for name in TABLES
    }
    gpus = [
        {"gpu": line.gpu, "busy": line.busy, "idle_gaps": list(map(asdict, line.gaps))} for line in summary.timelines
    ]
    figures = {"window": summary.window, "median_kernel": summary.median_kernel, "split": summary.split, "gpus": gpus}
    return {"version": 1, "report": summary.report, "tables": tables, **figures, "caveat": caveat_of(summary)}
