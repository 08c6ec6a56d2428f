"""The evidence, sorted by host and process."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from gputui.diagnose.job import Job
from gputui.diagnose.teams import teams
from gputui.model.frame import Frame, Process
from gputui.model.stacks import Profile


@dataclass
class Evidence:
    frames: list[Frame] = field(default_factory=list)  # of any hosts, each host's in order
    profiles: list[Profile] = field(default_factory=list)
    errors: dict[tuple[str, int], str] = field(default_factory=dict)  # why a process has no profile
    everyone: bool = False  # other users' processes are judged too


class Scene:
    def __init__(self, evidence: Evidence) -> None:
        self.frames: dict[str, list[Frame]] = {}
        for frame in evidence.frames:
            self.frames.setdefault(frame.host, []).append(frame)
        self.jobs = [job for frames in self.frames.values() for job in _jobs(frames, evidence)]

    @cached_property
    def teams(self) -> list[list[Job]]:
        return list(teams(self.jobs))

    def is_a_rank(self, job: Job) -> bool:
        return job.rank is not None or any(job in team for team in self.teams)


def _jobs(frames: list[Frame], evidence: Evidence) -> Iterator[Job]:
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
    crowds = Counter(use.gpu for process in last.processes for use in process.gpus)
    for pid, found in seen.items():
        yield Job(
            found or [(last, Process(pid))],
            profiles.get(pid, ()),
            evidence.errors.get((last.host, pid)),
            on_gpus,
            crowds,
        )
