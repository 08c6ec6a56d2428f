"""A convolutional network in 16 bits is not in channels_last."""

from dataclasses import dataclass

from gputui.diagnose.gpu_work import SIXTEEN_BITS, costliest_own_line, gain_if, share_of
from gputui.diagnose.process import ObservedProcess
from gputui.diagnose.rule import Rule
from gputui.model.findings import Finding

MOST_FASTER = 3  # convolutions then need no transposing, and batch norms get their fast kernels
ADVICE = "Move the model and the images with .to(memory_format=torch.channels_last)."


@dataclass(frozen=True)
class MemoryLayout(Rule):
    id = "memory-layout"
    explains_away = ("bandwidth-bound",)
    is_gpu_waste = True

    least_share: float = 35  # of a step; a ResNet has 80, and a vision transformer's one convolution 1

    def judge(self, process: ObservedProcess) -> Finding | None:
        work = process.gpu_work
        if not process.facts or process.facts.channels_last is not False or not work.is_in_sixteen_bits:
            return None
        pieces = work.of_kind("convolution", "norm")
        if share_of(pieces) < self.least_share or not any(piece.dtype in SIXTEEN_BITS for piece in pieces):
            return None
        return process.finding(
            self.id,
            f"Convolutions and their norms take {share_of(pieces):.0f}% of a step, in the slower memory layout.",
            ADVICE,
            costliest_own_line(pieces),
            ["The model's weights are in NCHW, and the tensor cores want NHWC."],
            gain=gain_if((share_of(pieces), MOST_FASTER)),
            measured=True,
        )


RULE = MemoryLayout()
