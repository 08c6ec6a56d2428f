"""Its GPU is idle and its stack does not move."""

from collections.abc import Iterator

from gputui.diagnose.process import named
from gputui.diagnose.scene import Observations
from gputui.model.findings import Finding

ADVICE = "See what that line waits for: `gputui dump --all` shows every rank and worker."


def find(observed: Observations) -> Iterator[Finding]:
    for process in observed.processes:
        if process.frozen and not process.phase:
            facts = [f"The process is at {process.cpu or 0:.0f}% CPU."]
            if process.latest.state == "D":
                facts.append("It waits in the kernel, usually for a disk or a network file system.")
            elif process.latest.state == "T":
                facts.append("It has been stopped by a signal, as by Ctrl-Z.")
            summary = (
                f"{process.card} is idle, and PID {process.pid} does not move from {named(process.main.location)}."
            )
            yield process.finding("stalled", 100, summary, ADVICE, process.main.location, facts)
