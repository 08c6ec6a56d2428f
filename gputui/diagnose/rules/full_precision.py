"""The work is in 32 or 64 bits, where fewer would do."""

from dataclasses import dataclass

from gputui.diagnose.gpu_work import Piece, costliest_own_line, described, gain_if, share_of
from gputui.diagnose.process import ObservedProcess
from gputui.diagnose.rule import Rule
from gputui.model.findings import Finding

# With 16 bits, at best. Attention then gets its fused kernels, and convolutions their own layout.
ATTENTION, THE_REST, WITH_THE_LAYOUT, FROM_DOUBLES = 10, 2.5, 3.5, 16
ADVICE = "Run the forward pass under torch.autocast with bfloat16"
FRAMEWORKS_ADVICE = {
    "transformers/trainer.py": "Set bf16=True in the TrainingArguments",
    "(pytorch_)?lightning/": 'Give the Trainer precision="bf16-mixed"',
}


@dataclass(frozen=True)
class FullPrecision(Rule):
    id = "full-precision"
    is_gpu_waste = True

    least_share: float = 20  # of a step
    sixteen_bit_tensor: float = 45  # tensor core activity that TF32 training does not reach; nanoGPT reads 33

    def judge(self, process: ObservedProcess) -> Finding | None:
        work = process.gpu_work
        doubles = [piece for piece in work.pieces if piece.dtype == "float64"]
        if share_of(doubles) >= self.least_share:
            advice = "Use float32 or less. NumPy's arrays are float64, and so is all that is computed with them."
            return self._finding(process, doubles, "float64", advice, gain_if((share_of(work.pieces), FROM_DOUBLES)))
        if work.is_in_sixteen_bits or not process.facts or not process.lines or process.lines.autocast:
            return None
        dense = [piece for piece in work.of_kind("product", "convolution", "attention") if piece.dtype == "float32"]
        measured = share_of(dense) >= self.least_share
        if not measured:
            dense = self._compiled_in_fp32(process)
        if share_of(dense) < self.least_share:
            return None
        advice = next((text for library, text in FRAMEWORKS_ADVICE.items() if process.runs(library)), ADVICE)
        attention, rest = share_of(work.of_kind("attention")), THE_REST
        if process.facts.channels_last is False and 2 * share_of(work.of_kind("convolution")) > share_of(dense):
            advice, rest = f"{advice}, with the model and the images in channels_last", WITH_THE_LAYOUT
        gain = gain_if(
            (attention, ATTENTION), (share_of(work.pieces) - attention, rest if measured else WITH_THE_LAYOUT)
        )
        return self._finding(process, dense, "32 bits", f"{advice}.", gain, measured)

    def _compiled_in_fp32(self, process: ObservedProcess) -> list[Piece]:
        """Compiled code shows only its result. A loss is in fp32 in any case."""
        tensor = process.own_reading("tensor_active")
        if (process.facts and process.facts.autocast) or not tensor or tensor >= self.sixteen_bit_tensor:
            return []
        opaque = process.gpu_work.of_kind("opaque")
        return [
            piece for piece in opaque if piece.dtype == "float32" and piece.operation and piece.operation.output != ()
        ]

    def _finding(
        self, process: ObservedProcess, pieces: list[Piece], bits: str, advice: str, gain: float, measured: bool = True
    ) -> Finding:
        largest = max(pieces, key=lambda piece: piece.share)
        return process.finding(
            self.id,
            f"{process.card.name} computes in {bits}, where fewer would be faster.",
            advice,
            costliest_own_line(pieces),
            [f"That work takes {share_of(pieces):.0f}% of a step. The costliest is {described(largest)}."],
            gain=gain,
            measured=measured,
        )


RULE = FullPrecision()
