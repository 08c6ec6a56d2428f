"""Heat or a hardware slowdown has cut the clocks. The power cap is no fault: a full card is always at it."""

from collections.abc import Iterator

from gputui.diagnose.scene import Observations
from gputui.gpu import health
from gputui.model.findings import Finding
from gputui.system import formats

WORD, ABOUT_THE_CARD = "throttled", True
OFTEN = 0.3  # of the readings: a hot card goes in and out of it
ADVICE = "Your code is not at fault. Tell an administrator to check its cooling and power, and use another card."


def find(observed: Observations) -> Iterator[Finding]:
    for host, frames in observed.frames.items():
        for index in (gpu.index for gpu in frames[-1].gpus):
            held = [gpu for frame in frames if (gpu := frame.gpu(index)) and health.is_throttled(gpu)]
            if len(held) >= OFTEN * len(frames):
                gpu, pids = (
                    held[-1],
                    tuple(
                        process.pid for process in observed.processes if process.host == host and index in process.gpus
                    ),
                )
                reasons = ", ".join(sorted(health.THROTTLING.intersection(gpu.clock_reasons or ())))
                fact = f"{reasons} in {len(held)} of {len(frames)} readings, at {formats.number(gpu.temperature, '°')}"
                fact += f" and {formats.number(gpu.sm_clock, ' MHz')}."
                summary = f"GPU {index} is slowed down by heat or by its hardware."
                yield Finding("throttled", host, (index,), pids, summary, (fact,), ADVICE, None, 70 if pids else 0.3)
