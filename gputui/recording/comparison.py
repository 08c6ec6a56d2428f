"""What differs between two recordings of a job."""

from dataclasses import dataclass
from typing import NamedTuple

from gputui.model.findings import Finding
from gputui.model.probe import Lines
from gputui.model.stacks import Call
from gputui.recording.summary import Summary
from gputui.system import averages

# A sample's step time is a mean over some seconds, so the samples agree better than two runs of one job do.
LEAST_NOISE = 0.03
LEAST_SAMPLES = 4
LEAST_CHANGE = 0.02  # of the slower run's step, for a line to be listed
NO_FAULTS = ("healthy", "unclear")


@dataclass(frozen=True)
class Run:
    """One side. Its cards are the launched command's, or else those of the job that stepped the longest."""

    name: str
    summary: Summary
    step_time: float | None
    spread: tuple[float, float] | None  # the quartiles, where there were enough samples
    overall: float | None
    steps: int | None
    util: float | None
    sm_active: float | None
    memory_peak: int | None  # of the job's largest process
    joules_a_step: float | None
    findings: dict[str, Finding]


class LineChange(NamedTuple):
    call: Call
    kind: str  # gpu or host
    a: float | None  # seconds in a step; None where the line was not seen
    b: float | None

    @property
    def change(self) -> float:
        return (self.b or 0) - (self.a or 0)


def run_of(name: str, summary: Summary) -> Run:
    pace = next((each for each in summary.paces.ranked() if each.process.launched or not summary.launch), None)
    frames = {host: each.frame for host, each in summary.hosts.items()}
    rows = [row for row in summary.processes.values() if frames[row.host].owns(row.process)]
    if summary.launch:
        rows = [row for row in rows if row.process.launched]
    elif pace:
        rows = [row for row in rows if any((row.host, gpu) in pace.cards for gpu in row.gpus)]
    cards = [card for key, card in summary.cards.items() if any(key[0] == r.host and key[1] in r.gpus for r in rows)]
    low, middle, high = (pace.quantile(share) if pace else None for share in (25, 50, 75))
    findings = [each for each in summary.findings if each.id not in NO_FAULTS and not each.brief]
    return Run(
        name,
        summary,
        step_time=middle or (summary.lines.step_time if summary.lines else None),
        spread=(low, high) if low and high and pace and pace.samples >= LEAST_SAMPLES else None,
        overall=pace.overall if pace else None,
        steps=pace.steps if pace else None,
        util=averages.mean(card.mean("util") for card in cards),
        sm_active=averages.mean(card.mean("sm_active") for card in cards),
        memory_peak=max((row.memory_peak for row in rows if row.memory_peak is not None), default=None),
        joules_a_step=pace.joules_a_step if pace else None,
        findings={each.id: each for each in reversed(findings) if summary.is_the_jobs(each) or not summary.launch},
    )


@dataclass(frozen=True)
class Comparison:
    a: Run
    b: Run

    @property
    def speedup(self) -> float | None:
        return self.a.step_time / self.b.step_time if self.a.step_time and self.b.step_time else None

    @property
    def within_noise(self) -> bool | None:
        """None where either has too few samples to tell."""
        a, b = self.a, self.b
        if not (a.step_time and b.step_time and a.spread and b.spread):
            return None
        spreads = (a.spread[1] - a.spread[0] + b.spread[1] - b.spread[0]) / 2
        return abs(a.step_time - b.step_time) <= max(spreads, LEAST_NOISE * max(a.step_time, b.step_time))

    @property
    def gone(self) -> list[Finding]:
        return [finding for id, finding in reversed(self.a.findings.items()) if id not in self.b.findings]

    @property
    def new(self) -> list[Finding]:
        return [finding for id, finding in reversed(self.b.findings.items()) if id not in self.a.findings]

    @property
    def kept(self) -> list[Finding]:
        return [finding for id, finding in reversed(self.b.findings.items()) if id in self.a.findings]

    @property
    def lines(self) -> list[LineChange] | None:
        """The largest change first. None unless both were measured by line."""
        a, b = self.a.summary.lines, self.b.summary.lines
        if not (a and b and a.step_time and b.step_time):
            return None
        changes = []
        for kind in ("gpu", "host") if a.card and b.card else ("host",):
            before, after = _costs(a, kind), _costs(b, kind)
            for key, (call, _) in (before | after).items():
                changes.append(
                    LineChange(call, kind, *(side[key][1] if key in side else None for side in (before, after)))
                )
        least = LEAST_CHANGE * max(a.step_time, b.step_time)
        return sorted((each for each in changes if abs(each.change) >= least), key=lambda each: -abs(each.change))


def _costs(lines: Lines, kind: str) -> dict[object, tuple[Call, float]]:
    """Mending moves lines, so they are known by their text. The host's time counts while the GPU waits for it."""
    costs: dict[object, tuple[Call, float]] = {}
    for own in lines.lines:
        line = own.time
        share = line.gpu if kind == "gpu" else line.host if line.idle is None else line.idle
        key = (line.call.function, line.call.source or line.call.place)
        seconds = (share or 0) / 100 * (lines.step_time or 0)
        costs[key] = (line.call, seconds + (costs[key][1] if key in costs else 0))
    return costs
