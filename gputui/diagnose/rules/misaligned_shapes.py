"""A 16-bit matrix has a width that the fast kernels cannot take."""

from dataclasses import dataclass

from gputui.diagnose.gpu_work import SIXTEEN_BITS, Piece, called_from, costliest_line, described, gain_if, share_of
from gputui.diagnose.process import ObservedProcess
from gputui.diagnose.rule import Rule
from gputui.model.findings import Finding

ALIGNMENT, PADDED_TO = 8, 64
BEST_RATE, MOST_FASTER = 85, 10  # percent of the card's limit; times


@dataclass(frozen=True)
class MisalignedShapes(Rule):
    id = "misaligned-shapes"
    is_gpu_waste = True

    least_share: float = 15  # of a step
    slow_rate: float = 35  # percent of the card's limit; aligned products of any size reach 60 to 75, and these 12

    def judge(self, process: ObservedProcess) -> Finding | None:
        products = [piece for piece in process.gpu_work.of_kind("product") if piece.dtype in SIXTEEN_BITS]
        slow = [piece for piece in products if _odd_width(piece) and _rate(piece) < self.slow_rate]
        if share_of(slow) < self.least_share:
            return None
        worst = max(costliest_line(slow), key=lambda piece: piece.share)
        width = _odd_width(worst)
        reaches = f", and reaches {_rate(worst):.0f}% of the card's limit" if _rate(worst) else ""
        # What reads and writes such rows, as a softmax over them does, is slower too.
        beside = [piece for piece in process.gpu_work.of_kind("elementwise") if _odd_width(piece) == width]
        faster = ((piece.share, min(BEST_RATE / max(_rate(piece), 1), MOST_FASTER)) for piece in slow)
        return process.finding(
            self.id,
            f"A width of {width:,} keeps {share_of(slow):.0f}% of a step off the fast matrix kernels.",
            f"Pad that size to a multiple of {PADDED_TO}: {width + -width % PADDED_TO:,} in place of {width:,}.",
            worst.line.call,
            [f"It is {described(worst)}{reaches}.", called_from(worst)],
            gain=gain_if(*faster, (share_of(beside), 2)),
            measured=True,
        )


def _rate(piece: Piece) -> float:
    return (piece.operation and piece.operation.rate.tflops_share) or 0


def _odd_width(piece: Piece) -> int:
    """0 if there is none. The number of rows does not matter."""
    assert piece.operation
    inputs, output = piece.operation.inputs, piece.operation.output
    if output is None:  # a layer's call, with its weight
        widths = list(inputs[-1]) if len(inputs) == 2 else []
    else:
        widths = [*output[-1:], *(size for shape in inputs for size in shape[-2:] if (size,) != output[-2:-1])]
    return max((width for width in widths if width % ALIGNMENT and width > ALIGNMENT), default=0)


RULE = MisalignedShapes()
