"""The host keeps waiting for single results."""

from dataclasses import dataclass

from gputui.diagnose import source_text
from gputui.diagnose.process import ObservedProcess
from gputui.diagnose.rule import HostRule
from gputui.diagnose.samples import Samples, Stack
from gputui.model.findings import Finding
from gputui.model.stacks import Call


@dataclass(frozen=True)
class SyncBound(HostRule):
    id = "sync-bound"
    explains_away = ("launch-bound",)

    # A healthy job waits too, while its GPU works. It is a fault if the host could have launched ahead meanwhile.
    least_wait: float = 25
    launching_slack: float = 1.2

    def judge(self, process: ObservedProcess) -> Finding | None:
        host, account = process.host_time, process.account
        if not process.is_held_up or not account.is_known:
            return None
        dry, launching = account.idle_in("sync"), account.idle_in("launch")
        waits = host.doing("sync")
        if dry >= self.least_idle and 2 * dry >= launching:
            location = account.idlest("sync")
            summary = f"{process.card.name} sits idle while Python fetches results from it one by one."
            share = host.main.share(waits) + host.main.share(_beside(host.doing("launch", "python"), location))
        else:
            waits = host.doing("sync", "copy")  # a copy from pageable memory waits for all that was launched
            share, location = host.main.share(waits), waits.location
            keeps_up = 100 - share <= self.launching_slack * account.load
            if dry + launching < 1.5 * self.least_idle or share < self.least_wait or not keeps_up:
                return None
            summary = (
                f"{process.card.name} runs dry after each wait for its results, {dry + launching:.0f}% of the time."
            )
        return process.finding(
            self.id,
            summary,
            _advice(process, next(stack for stack in waits if stack.location == location)),
            location,
            [f"The main thread waits {host.main.share(waits):.0f}% of the time for results."],
            gain=account.gain_without(share),
            measured=account.is_measured,
        )


def _beside(samples: Samples, location: Call | None) -> Samples:
    """The bare lines of the same function, which a loop's mending takes along."""
    function = location and (location.path, location.function)
    return Samples(
        {stack: n for stack, n in samples.items() if (stack.calls[0].path, stack.calls[0].function) == function}
    )


def _advice(process: ObservedProcess, stack: Stack) -> str:
    code = source_text.code_of(stack.location.source)
    if stack.passes_through("empty_cache$"):
        return "Do not call empty_cache() in each step: it waits for the GPU, and the memory must then be had again."
    if stack.passes_through("synchronize$") or "block_until_ready" in code:
        return "Take that synchronization out of the step. The GPU keeps the order of its work by itself."
    if stack.activity == "copy":
        return "That copy waits for the GPU. Pin the memory and pass non_blocking=True, or make the tensor on the GPU."
    if stack.activity == "unknown" and not source_text.NEEDS_A_VALUE.search(code):
        return "A mask as an index waits for its count. Use torch.where, masked_fill or index_add, on all rows at once."
    kind = "a tensor" if process.framework == "torch" else "an array"
    return f"Keep the values on the GPU, as {kind}, and fetch them once in many steps."


RULE = SyncBound()
