"""Other Python code holds up the steps."""

from collections.abc import Iterator

from gputui.diagnose.job import Samples, named
from gputui.diagnose.rules.launch_bound import launching
from gputui.diagnose.scene import Scene
from gputui.diagnose.stalls import WORKING_CPU
from gputui.model.findings import Finding


def find(scene: Scene) -> Iterator[Finding]:
    for job in scene.jobs:
        # With the GPU idle, torch's own calls are work on the CPU too.
        launches = Samples() if job.idle else launching(job)
        sleeps = Samples({calls: count for calls, count in job.doing("waiting").items() if calls[0].own})
        samples = Samples(job.doing("python", "launch") - launches + sleeps)
        if job.held_up_by(share := job.main.share(samples)):
            computes = (job.cpu or 0) >= WORKING_CPU
            summary = f"{job.card} waits for other Python code {job.idle_for(share)}."
            fact = f"The main thread is in {named(samples.location)}, and the process at {job.cpu or 0:.0f}% CPU."
            advice = "Vectorize that code, move it to the GPU or a worker, or run it less often."
            yield job.finding(
                "cpu-bound",
                share,
                summary,
                advice if computes else "That line waits. Take it out of the step.",
                samples.location,
                [fact],
            )
