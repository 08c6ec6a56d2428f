"""Other Python code holds up the steps."""

from collections.abc import Iterator

from gputui.diagnose.process import Samples, named
from gputui.diagnose.rules.launch_bound import launching
from gputui.diagnose.scene import Observations
from gputui.diagnose.stalls import WORKING_CPU
from gputui.model.findings import Finding


def find(observed: Observations) -> Iterator[Finding]:
    for process in observed.processes:
        # With the GPU idle, torch's own calls are work on the CPU too.
        launches = Samples() if process.idle else launching(process)
        sleeps = Samples({calls: count for calls, count in process.doing("waiting").items() if calls[0].own})
        samples = Samples(process.doing("python", "launch") - launches + sleeps)
        if process.held_up_by(share := process.main.share(samples)):
            computes = (process.cpu or 0) >= WORKING_CPU
            summary = f"{process.card} waits for other Python code {process.idle_for(share)}."
            fact = f"The main thread is in {named(samples.location)}, and the process at {process.cpu or 0:.0f}% CPU."
            advice = "Vectorize that code, move it to the GPU or a worker, or run it less often."
            yield process.finding(
                "cpu-bound",
                share,
                summary,
                advice if computes else "That line waits. Take it out of the step.",
                samples.location,
                [fact],
            )
