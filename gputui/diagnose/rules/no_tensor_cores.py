"""Dense fp32 work on a card with idle tensor cores."""

from collections.abc import Iterator

from gputui.diagnose.scene import Observations
from gputui.model.findings import Finding

DENSE_FP32, IDLE_TENSOR = 40, 2  # fp32 training reads 77 and 0
ADVICE = 'Call torch.set_float32_matmul_precision("high"), or train under torch.autocast with bfloat16.'


def find(observed: Observations) -> Iterator[Finding]:
    for process in observed.processes:
        fp32, tensor = process.reading("fp32_active") or 0, process.reading("tensor_active")
        if process.fed and fp32 >= DENSE_FP32 and tensor is not None and tensor < IDLE_TENSOR:
            summary = f"{process.card} computes in fp32 while its tensor cores, many times faster, are idle."
            yield process.finding(
                "no-tensor-cores", 50, summary, ADVICE, process.main.location, [f"The FP32 units are {fp32:.0f}% busy."]
            )
