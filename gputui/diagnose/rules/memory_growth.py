"""Memory keeps rising."""

from collections.abc import Iterator
from itertools import pairwise

from gputui.diagnose.process import ObservedProcess
from gputui.diagnose.scene import Observations
from gputui.model.findings import Finding
from gputui.system import formats

WORD, WORD_AFTER = "growing", 30.0  # seconds: the rows have no stack by which to know a start-up
PARTS = 4  # the time is cut into these, and each must hold more than the last
LEAST_GROWTH = 32 * 2**20
STEADY = 0.5  # the last rise against the first: a caching allocator that is warming up rises less and less
URGENT = 3600.0  # seconds until it runs out
ADVICE = (
    "Look for a list or a sum that keeps tensors, or their graphs, from each step. Store loss.detach() or loss.item()."
)


def _memory_over_time(process: ObservedProcess, index: int) -> list[tuple[float, int]]:
    """torch's count of tensors where it is known, since the driver's also counts the cache."""
    uses = [(frame.time, use) for frame, state in process.seen for use in state.gpus if use.gpu == index]
    if all(use.torch for _, use in uses):
        return [(time, use.torch.allocated) for time, use in uses if use.torch]
    return [(time, use.memory) for time, use in uses if use.memory is not None]


def find(observed: Observations) -> Iterator[Finding]:
    for process in observed.processes:
        if process.seen[0][1].gpus == process.latest.gpus or process.idle or process.phase:
            continue
        for index in process.gpus:
            points, gpu = _memory_over_time(process, index), process.frame.gpu(index)
            if len(points) < PARTS or gpu is None:
                continue
            lows = [
                min(points[at * len(points) // PARTS : (at + 1) * len(points) // PARTS], key=lambda point: point[1])
                for at in range(PARTS)
            ]
            rates = [(b[1] - a[1]) / max(b[0] - a[0], 1e-3) for a, b in pairwise(lows)]
            growth, seconds = lows[-1][1] - lows[0][1], lows[-1][0] - lows[0][0]
            if min(rates) > 0 and rates[-1] >= STEADY * rates[0] and growth >= LEAST_GROWTH and seconds > 0:
                room = gpu.memory_total - gpu.memory_used if gpu.memory_total and gpu.memory_used else None
                left = None if room is None else room * seconds / growth
                end = "" if left is None else f", and will run out in about {formats.duration(left)}"
                rise = formats.size(60 * growth / seconds)
                summary = f"PID {process.pid}'s memory on GPU {index} rises by {rise} a minute{end}."
                fact = f"It rose steadily by {formats.size(growth)} in {seconds:.0f} s, to {formats.size(lows[-1][1])}."
                yield process.finding(
                    "memory-growth", 110 if left and left < URGENT else 20, summary, ADVICE, facts=[fact]
                )
