"""Runs every rule, ranks what they find, and speaks for the jobs of which none has anything to say."""

import importlib
import pkgutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from types import ModuleType

from gputui.diagnose import rules
from gputui.diagnose.job import Job, named
from gputui.diagnose.scene import Evidence, Scene
from gputui.model.findings import Finding
from gputui.stacks.groups import spans

HOT_LINES = 3
EXPLAINED_BY_A_MISMATCH = ("stalled", "busy-but-empty", "sync-bound", "launch-bound", "idle-holder")
INSIDE_A_GRAPH = (
    "Train on dataset.take(1).cache().repeat(). If that is faster, tf.data is the limit; if not, batch more."
)


@cache
def all_rules() -> tuple[ModuleType, ...]:
    """Each module in `rules` has `find(scene)`. One with a `WORD` needs no stack, and shows in the rows by itself."""
    return tuple(
        importlib.import_module(f"{rules.__name__}.{found.name}") for found in pkgutil.iter_modules(rules.__path__)
    )


def diagnose(evidence: Evidence) -> list[Finding]:
    scene = Scene(evidence)
    findings: list[Finding] = [finding for rule in all_rules() for finding in rule.find(scene)]
    culprits = {(f.host, pid) for f in findings if f.id == "rank-mismatch" for pid in f.pids}
    teams = ({(job.host, job.pid) for job in team} for team in scene.teams)
    waiting = {rank for team in teams if team & culprits for rank in team}
    findings = [
        f
        for f in findings
        if f.id not in EXPLAINED_BY_A_MISMATCH or not {(f.host, pid) for pid in f.pids} <= waiting - culprits
    ]
    spoken_for = waiting | {(f.host, pid) for f in findings for pid in f.pids if f.id != "idle-holder" or f.weight > 1}
    findings += [_without_a_fault(job) for job in scene.jobs if (job.host, job.pid) not in spoken_for]
    return sorted(_merged(findings), key=lambda finding: -finding.weight)


def _without_a_fault(job: Job) -> Finding:
    hottest = [
        f"{100 * count / job.main.total():.0f}% in {named(call)}"
        for call, count in job.main.lines.most_common(HOT_LINES)
    ]
    if job.fed:
        waits = [f"The main thread spends {hottest[0]}. With the GPU this busy, that is no fault."] if hottest else []
        return job.finding(
            "healthy",
            0,
            f"{job.card} is well fed.",
            "Nothing to mend here. To tune kernels, capture with `gputui nsys`.",
            facts=waits,
        )
    if job.phase:
        return job.finding(
            "unclear", 0.5, f"PID {job.pid} {job.phase}.", "Ask again once it is training.", job.main.location, hottest
        )
    advice = (
        "Look at its hottest lines with `gputui top`, or watch for longer."
        if hottest
        else "Ask again when its stacks can be read."
    )
    if job.hidden_in_a_graph:
        advice = INSIDE_A_GRAPH
    return job.finding(
        "unclear", 0.5, f"The evidence on {job.card} fits no known cause.", advice, job.main.location, hottest
    )


def _merged(findings: Iterable[Finding]) -> Iterator[Finding]:
    """Ranks with the same fault in the same place are one finding, in the words of the worst."""
    alike: dict[object, list[Finding]] = {}
    for finding in findings:
        place = finding.location.place if finding.location else None if finding.id == "healthy" else id(finding)
        alike.setdefault((finding.id, finding.host, place), []).append(finding)
    for found in alike.values():
        worst = max(found, key=lambda finding: finding.weight)
        gpus, pids = (tuple(sorted({each for f in found for each in getattr(f, name)})) for name in ("gpus", "pids"))
        also = [f"The same holds for PID {spans(set(pids) - set(worst.pids))}, on GPU {spans(gpus)} in all."] * (
            len(found) > 1
        )
        yield replace(worst, gpus=gpus, pids=pids, evidence=(*worst.evidence, *also))
