"""Findings as lines."""

from collections.abc import Sequence

from gputui.model.findings import Finding
from gputui.system import formats
from gputui.views.spans import Line, wrap
from gputui.views.stacks import call_line, source_lines

MOST_TIMES_SHOWN = 4
INDENT = "   "


def finding_lines(findings: Sequence[Finding], width: int) -> list[Line]:
    width, many_hosts = min(width, 120), len({finding.host for finding in findings}) > 1
    lines: list[Line] = []
    for finding in findings:
        tone = {"healthy": "good", "unclear": "warn"}.get(finding.id, "bad")
        times = [f"{formats.clock(start)} to {formats.clock(end)}" for start, end in finding.times[:MOST_TIMES_SHOWN]]
        if len(finding.times) > MOST_TIMES_SHOWN:
            times.append("…")
        about = [finding.host, *times] if many_hosts else times
        lines.append([(" ", ""), (f" {finding.id} ", f"{tone} bold reverse"), ("  " + ", ".join(about), "muted")])
        lines += wrap(finding.summary, width, "bold", INDENT)
        if finding.location:
            lines += [call_line(finding.location, INDENT), *source_lines(finding.location, INDENT)]
        lines += wrap("→ " + finding.advice, width, "good", INDENT)
        lines += [*(line for fact in finding.evidence for line in wrap(fact, width, "muted", INDENT)), []]
    return lines[:-1]
