"""Dense fp32 work on a card whose tensor cores are idle."""

from dataclasses import dataclass

from gputui.diagnose.gpu_work import costliest_own_line, described, gain_if, share_of
from gputui.diagnose.process import ObservedProcess
from gputui.diagnose.rule import Rule
from gputui.model.findings import Finding

# Against fp32, at best: tensor cores, flash attention, and half the bytes.
PRODUCTS, ATTENTION, THE_REST = 16, 10, 2.5
ADVICE = {
    "torch": 'Run under torch.autocast with bfloat16, or at least call torch.set_float32_matmul_precision("high").',
    "jax": 'Compute in bfloat16, or set jax_default_matmul_precision to "tensorfloat32".',
    "tensorflow": 'Set the Keras policy "mixed_bfloat16", and leave TF32 enabled.',
    "cupy": "Compute in float16, or set CUPY_TF32=1.",
}
OUTSIDE_AUTOCAST = 'That line runs outside autocast. Move it in, or call torch.set_float32_matmul_precision("high").'


@dataclass(frozen=True)
class NoTensorCores(Rule):
    id = "no-tensor-cores"
    explains_away = ("full-precision", "misaligned-shapes")
    is_gpu_waste = True

    least_share: float = 20  # of a step
    dense_fp32: float = 40  # the card's FP32 activity, in percent of its busy time; fp32 training reads 62 to 77
    idle_tensor: float = 10  # a convolution or an attention kernel beside it reads 3

    def judge(self, process: ObservedProcess) -> Finding | None:
        work, summary = process.gpu_work, f"{process.card.name} multiplies matrices in fp32, without its tensor cores."
        products = [piece for piece in work.of_kind("product") if piece.dtype == "float32"]
        if process.facts and not process.facts.tf32 and share_of(products) >= self.least_share:
            largest = max(products, key=lambda piece: piece.share)
            dense, attention = share_of(products), share_of(work.of_kind("attention"))
            mixed = process.lines is not None and process.lines.autocast
            rest = 0 if mixed else share_of(work.pieces) - dense - attention
            return process.finding(
                self.id,
                summary,
                OUTSIDE_AUTOCAST if mixed else ADVICE["torch"],
                costliest_own_line(products),
                [f"Such products take {dense:.0f}% of a step. The costliest is {described(largest)}."],
                gain=gain_if((dense, PRODUCTS), (0 if mixed else attention, ATTENTION), (rest, THE_REST)),
                measured=True,
            )
        load, fp32, tensor = process.card.load, process.own_reading("fp32_active"), process.own_reading("tensor_active")
        if not load or load < self.least_share or fp32 is None or tensor is None or work.is_in_sixteen_bits:
            return None
        if 100 * fp32 / load < self.dense_fp32 or 100 * tensor / load >= self.idle_tensor:
            return None
        location = costliest_own_line(work.pieces) if work.pieces else None
        facts = [f"The FP32 units are {fp32:.0f}% busy."]
        return process.finding(
            self.id, summary, ADVICE[process.framework], location, facts, gain=gain_if((load, PRODUCTS))
        )


RULE = NoTensorCores()
