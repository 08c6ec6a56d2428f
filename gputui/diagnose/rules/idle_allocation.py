"""A Slurm job has GPUs that nothing uses. The rows say `unused` by the same test."""

from collections.abc import Iterator
from dataclasses import dataclass

from gputui.diagnose.observations import Observations
from gputui.diagnose.rule import Rule
from gputui.model.findings import Finding
from gputui.model.frame import Frame
from gputui.slurm.allocations import is_unused
from gputui.stacks.groups import spans
from gputui.system import formats


@dataclass(frozen=True)
class IdleAllocation(Rule):
    id = "idle-allocation"

    def find(self, observed: Observations) -> Iterator[Finding]:
        for host, frames in observed.frames.items():
            last = frames[-1]
            for job in (found for found in last.allocations if last.job in (None, found.job)):
                if unused := tuple(index for index in job.gpus or () if _stays_unused(frames, index)):
                    age = f" It has run for {formats.duration(last.time - job.started)}." if job.started else ""
                    summary = f"{job.user}'s job {job.job} has GPU {spans(unused)}, and nothing runs there."
                    advice = f"If it is a forgotten shell, `scancel {job.job}`. Otherwise ask for fewer GPUs next time."
                    facts = (f"No process is on them.{age}",)
                    yield Finding(self.id, host, unused, (), summary, facts, advice, weight=15, measured=True)


def _stays_unused(frames: list[Frame], index: int) -> bool:
    return all((gpu := frame.gpu(index)) and is_unused(frame, gpu) for frame in frames if frame.allocations)


RULE = IdleAllocation()
