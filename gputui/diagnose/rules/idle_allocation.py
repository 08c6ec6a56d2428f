"""A Slurm job has GPUs that nothing uses. The rows say `unused` by the same test."""

from collections.abc import Iterator

from gputui.diagnose.scene import Observations
from gputui.model.findings import Finding
from gputui.slurm.allocations import is_unused
from gputui.stacks.groups import spans
from gputui.system import formats


def find(observed: Observations) -> Iterator[Finding]:
    for host, frames in observed.frames.items():
        last = frames[-1]
        for job in (found for found in last.allocations if last.job in (None, found.job)):
            unused = tuple(
                index
                for index in job.gpus or ()
                if all((gpu := f.gpu(index)) and is_unused(f, gpu) for f in frames if f.allocations)
            )
            if unused:
                age = f" It has run for {formats.duration(last.time - job.started)}." if job.started else ""
                summary = f"{job.user}'s job {job.job} has GPU {spans(unused)}, and nothing runs there."
                advice = f"If it is a forgotten shell, `scancel {job.job}`. Otherwise ask for fewer GPUs next time."
                yield Finding(
                    "idle-allocation", host, unused, (), summary, (f"No process is on them.{age}",), advice, None, 15
                )
