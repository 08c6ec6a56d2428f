"""Kernels are too small to fill the GPU."""

from collections.abc import Iterator

from gputui.diagnose.process import ObservedProcess, Samples
from gputui.diagnose.scene import Observations
from gputui.diagnose.stalls import is_empty
from gputui.model.findings import Finding

THIN_SM = 35  # of a card that is always running something; healthy training has 80 to 99
# torch lets go of the GIL in each operation, and plain Python never does. So own lines with no torch frame below
# them are tensor code if the GIL is often free while the GPU sees work.
TENSOR_CODE_GIL, TENSOR_CODE_LOAD = 75, 3
OTHER_NATIVE_CODE = ("np.", "numpy", "sklearn", "scipy", "pandas", "cv2")
ADVICE = "Do more in each kernel: a larger batch, fewer Python loops over tensors, or torch.compile with CUDA graphs."


def launching(process: ObservedProcess) -> Samples:
    samples = process.doing("launch")
    if (process.gil or 100) < TENSOR_CODE_GIL and (process.load or 0) >= TENSOR_CODE_LOAD and (process.cpu or 0) > 50:
        for calls, count in process.doing("python").items():
            if calls[0].own and not any(word in (calls[0].source or "") for word in OTHER_NATIVE_CODE):
                samples[calls] += count
    return samples


def find(observed: Observations) -> Iterator[Finding]:
    for process in observed.processes:
        samples, sm = launching(process), process.reading("sm_active")
        # Launching is no fault while the GPU is working through what was launched.
        share = process.main.share(samples) - max((process.load or 0) - process.time_in("sync", "collective"), 0)
        if process.held_up_by(share) and not process.idle and not process.shared:
            fact = f"The main thread spends {process.main.share(samples):.0f}% of its time launching kernels."
            summary = f"{process.card} finishes its kernels faster than Python can launch them."
            yield process.finding("launch-bound", share, summary, ADVICE, samples.location, [fact])
        elif process.fed and sm is not None and sm < THIN_SM and not any(map(is_empty, process.readings)):
            if observed.is_a_rank(process):  # a wait in NCCL reads the same
                continue
            summary = f"{process.card} is always busy, but with kernels that use {sm:.0f}% of its cores."
            yield process.finding("launch-bound", (100 - sm) / 2, summary, ADVICE, process.main.location)
