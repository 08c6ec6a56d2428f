"""Findings as JSON."""

from typing import Any

from gputui.export.stacks_json import call_json
from gputui.model.findings import Finding


def finding_json(finding: Finding) -> dict[str, Any]:
    fields = {key: getattr(finding, key) for key in ("id", "host", "gpus", "pids", "summary", "evidence", "advice")}
    times = {"times": [{"start": start, "end": end} for start, end in finding.times]} if finding.times else {}
    return fields | {"location": finding.location and call_json(finding.location)} | times
