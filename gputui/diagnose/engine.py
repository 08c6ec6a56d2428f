"""Runs every rule, ranks what they find, and adds a finding for each process that none of them names."""

import importlib
import pkgutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from types import ModuleType

from gputui.diagnose import rules
from gputui.diagnose.process import ObservedProcess, named
from gputui.diagnose.scene import Evidence, Observations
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
    observed = Observations(evidence)
    findings: list[Finding] = [finding for rule in all_rules() for finding in rule.find(observed)]
    culprits = {(f.host, pid) for f in findings if f.id == "rank-mismatch" for pid in f.pids}
    groups = ({(process.host, process.pid) for process in group} for group in observed.rank_groups)
    waiting = {rank for group in groups if group & culprits for rank in group}
    findings = [
        f
        for f in findings
        if f.id not in EXPLAINED_BY_A_MISMATCH or not {(f.host, pid) for pid in f.pids} <= waiting - culprits
    ]
    covered = waiting | {(f.host, pid) for f in findings for pid in f.pids if f.id != "idle-holder" or f.weight > 1}
    findings += [
        _default_finding(process) for process in observed.processes if (process.host, process.pid) not in covered
    ]
    return sorted(_merged(findings), key=lambda finding: -finding.weight)


def _default_finding(process: ObservedProcess) -> Finding:
    hottest = [
        f"{100 * count / process.main.total():.0f}% in {named(call)}"
        for call, count in process.main.lines.most_common(HOT_LINES)
    ]
    if process.fed:
        waits = [f"The main thread spends {hottest[0]}. With the GPU this busy, that is no fault."] if hottest else []
        return process.finding(
            "healthy",
            0,
            f"{process.card} is well fed.",
            "Nothing to mend here. To tune kernels, capture with `gputui nsys`.",
            facts=waits,
        )
    if process.phase:
        return process.finding(
            "unclear",
            0.5,
            f"PID {process.pid} {process.phase}.",
            "Ask again once it is training.",
            process.main.location,
            hottest,
        )
    advice = (
        "Look at its hottest lines with `gputui top`, or watch for longer."
        if hottest
        else "Ask again when its stacks can be read."
    )
    if process.hidden_in_a_graph:
        advice = INSIDE_A_GRAPH
    return process.finding(
        "unclear", 0.5, f"The evidence on {process.card} fits no known cause.", advice, process.main.location, hottest
    )


def _merged(findings: Iterable[Finding]) -> Iterator[Finding]:
    """Ranks with the same fault in the same place are one finding, in the words of the worst."""
    alike: dict[object, list[Finding]] = {}
    for finding in findings:
        alike.setdefault(_merge_key(finding), []).append(finding)
    for found in alike.values():
        worst = max(found, key=lambda finding: finding.weight)
        gpus, pids = (tuple(sorted({each for f in found for each in getattr(f, name)})) for name in ("gpus", "pids"))
        evidence = worst.evidence
        if len(found) > 1:
            evidence += (f"The same holds for PID {spans(set(pids) - set(worst.pids))}, on GPU {spans(gpus)} in all.",)
        yield replace(worst, gpus=gpus, pids=pids, evidence=evidence)


def _merge_key(finding: Finding) -> object:
    if finding.location:
        return finding.id, finding.host, finding.location.place
    if finding.id == "healthy":
        return finding.id, finding.host
    return id(finding)  # with no place to compare, it stands alone
