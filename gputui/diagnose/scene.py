"""The evidence, sorted by host and process."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from gputui.diagnose.process import ObservedProcess
from gputui.diagnose.rank_groups import rank_groups
from gputui.model.frame import Frame, Process
from gputui.model.probe import Facts, Lines, Memory
from gputui.model.stacks import Profile


@dataclass
class Evidence:
    frames: list[Frame] = field(default_factory=list)  # of any hosts, each host's in order
    profiles: list[Profile] = field(default_factory=list)
    errors: dict[tuple[str, int], str] = field(default_factory=dict)  # why a process has no profile
    measured: list[Facts | Lines | Memory] = field(default_factory=list)  # inside the jobs
    unmeasured: dict[tuple[str, int], str] = field(default_factory=dict)  # why a process was not
    everyone: bool = False  # other users' processes are judged too


class Observations:
    def __init__(self, evidence: Evidence) -> None:
        self.frames: dict[str, list[Frame]] = {}
        for frame in evidence.frames:
            self.frames.setdefault(frame.host, []).append(frame)
        self.processes = [process for frames in self.frames.values() for process in _processes(frames, evidence)]

    @cached_property
    def rank_groups(self) -> list[list[ObservedProcess]]:
        return list(rank_groups(self.processes))

    def is_a_rank(self, process: ObservedProcess) -> bool:
        return process.rank is not None or any(process in group for group in self.rank_groups)


def _processes(frames: list[Frame], evidence: Evidence) -> Iterator[ObservedProcess]:
    last = frames[-1]
    profiles: dict[int, list[Profile]] = {}
    for profile in evidence.profiles:
        if profile.host == last.host:
            profiles.setdefault(profile.pid, []).append(profile)
    on_gpus = {
        p.pid
        for p in last.processes
        if p.origin in ("driver", "device") and (not p.gpus or any(use.computes for use in p.gpus))
    }
    wanted = {
        p.pid
        for p in last.processes
        if p.pid in on_gpus and (evidence.everyone or last.owns(p)) and p.may_be_in(last.job)
    }
    seen: dict[int, list[tuple[Frame, Process]]] = {
        pid: []
        for pid in sorted(wanted | profiles.keys() | {pid for host, pid in evidence.errors if host == last.host})
    }
    for frame in frames:
        for process in frame.processes:
            if process.pid in seen:
                seen[process.pid].append((frame, process))
    processes_on_card = Counter(use.gpu for process in last.processes for use in process.gpus)
    for pid, found in seen.items():
        yield ObservedProcess(
            found or [(last, Process(pid))],
            profiles.get(pid, ()),
            evidence.errors.get((last.host, pid)),
            on_gpus,
            processes_on_card,
        )
