"""GPU memory traffic is the limit."""

from collections.abc import Iterator

from gputui.diagnose.scene import Observations
from gputui.model.findings import Finding

# Elementwise work on a large tensor reads 90. Healthy training reads 30 to 65, with its tensor cores at work.
SATURATED_DRAM, IDLE_TENSOR, IDLE_FP32 = 70, 10, 40
ADVICE = "Move fewer bytes: fuse the elementwise operations with torch.compile, or use bfloat16."


def find(observed: Observations) -> Iterator[Finding]:
    for process in observed.processes:
        dram, tensor, fp32 = (process.reading(f"{name}_active") or 0 for name in ("dram", "tensor", "fp32"))
        if process.fed and dram >= SATURATED_DRAM and tensor < IDLE_TENSOR and fp32 < IDLE_FP32:
            summary = f"{process.card} is limited by its memory, which moves data {dram:.0f}% of the time."
            yield process.finding("bandwidth-bound", 30, summary, ADVICE, process.main.location)
