"""Its GPU is idle and its stack does not move."""

from collections.abc import Iterator

from gputui.diagnose.job import named
from gputui.diagnose.scene import Scene
from gputui.model.findings import Finding

ADVICE = "See what that line waits for: `gputui dump --all` shows every rank and worker."


def find(scene: Scene) -> Iterator[Finding]:
    for job in scene.jobs:
        if job.frozen and not job.phase:
            facts = [f"The process is at {job.cpu or 0:.0f}% CPU."]
            facts += ["It waits in the kernel, usually for a disk or a network file system."] * (
                job.process.state == "D"
            )
            facts += ["It has been stopped by a signal, as by Ctrl-Z."] * (job.process.state == "T")
            summary = f"{job.card} is idle, and PID {job.pid} does not move from {named(job.main.location)}."
            yield job.finding("stalled", 100, summary, ADVICE, job.main.location, facts)
