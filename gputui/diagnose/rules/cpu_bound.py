"""Other code on the host holds up the steps."""

from dataclasses import dataclass

from gputui.diagnose.activities import Activity
from gputui.diagnose.process import ObservedProcess
from gputui.diagnose.rule import HostRule
from gputui.diagnose.samples import named
from gputui.model.findings import Finding


@dataclass(frozen=True)
class CpuBound(HostRule):
    id = "cpu-bound"

    def judge(self, process: ObservedProcess) -> Finding | None:
        # With the GPU wholly idle, a framework's own calls are work on the CPU too.
        on_cpu = process.idle and not (process.memory and process.memory.allocations)
        activities: tuple[Activity, ...] = ("python", "waiting", "launch") if on_cpu else ("python", "waiting")
        idle = self.idle_for(process, *activities)
        if idle is None:
            return None
        host = process.host_time
        location = process.account.idlest(*activities)
        if host.share("waiting") > host.share(*activities) / 2:
            advice = "That line waits. Take it out of the step."
        elif location and "gc.collect" in (location.source or ""):
            advice = "Do not collect garbage in each step. Python does that by itself."
        else:
            advice = "Vectorize that code, move it to the GPU or a worker, or run it less often."
        return process.finding(
            self.id,
            f"{process.card.name} waits for other Python code {idle:.0f}% of the time.",
            advice,
            location,
            [f"The main thread is in {named(location)}, and the process at {process.cpu or 0:.0f}% CPU."],
            gain=process.account.gain_without(host.share(*activities)),
            measured=process.account.is_measured,
        )


RULE = CpuBound()
