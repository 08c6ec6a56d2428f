"""GPU memory traffic is the limit."""

from collections.abc import Iterator

from gputui.diagnose.scene import Scene
from gputui.model.findings import Finding

# Elementwise work on a large tensor reads 90. Healthy training reads 30 to 65, with its tensor cores at work.
SATURATED_DRAM, IDLE_TENSOR, IDLE_FP32 = 70, 10, 40
ADVICE = "Move fewer bytes: fuse the elementwise operations with torch.compile, or use bfloat16."


def find(scene: Scene) -> Iterator[Finding]:
    for job in scene.jobs:
        dram, tensor, fp32 = (job.reading(f"{name}_active") or 0 for name in ("dram", "tensor", "fp32"))
        if job.fed and dram >= SATURATED_DRAM and tensor < IDLE_TENSOR and fp32 < IDLE_FP32:
            summary = f"{job.card} is limited by its memory, which moves data {dram:.0f}% of the time."
            yield job.finding("bandwidth-bound", 30, summary, ADVICE, job.main.location)
