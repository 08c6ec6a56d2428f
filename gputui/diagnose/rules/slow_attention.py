"""Attention writes its whole matrix of scores to memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from gputui.diagnose import source_text
from gputui.diagnose.gpu_work import GpuWork, Piece, called_from, costliest_line, gain_if, grouped, share_of
from gputui.diagnose.process import ObservedProcess
from gputui.diagnose.rule import Rule
from gputui.model.findings import Finding

MOST_FASTER = 20


@dataclass(frozen=True)
class SlowAttention(Rule):
    id = "slow-attention"
    explains_away = ("bandwidth-bound", "misaligned-shapes")
    is_gpu_waste = True

    least_share: float = 20  # of a step

    def judge(self, process: ObservedProcess) -> Finding | None:
        pieces, shape = _by_operations(process.gpu_work)
        pieces = pieces or _by_source(process.gpu_work)
        if share_of(pieces) < self.least_share:
            return None
        worst = costliest_line(pieces)[0]
        return process.finding(
            self.id,
            f"Attention takes {share_of(pieces):.0f}% of a step, since it writes out its whole matrix of scores.",
            _advice(process, worst),
            worst.line.call,
            [f"The scores are {list(shape)}." if shape else "", called_from(worst)],
            gain=gain_if((share_of(pieces), MOST_FASTER)),
            measured=bool(shape),
        )


def _outline(shape: Sequence[int] | None) -> tuple[int, ...]:
    """The same whether or not batch and heads are one dimension."""
    return (math.prod(shape), *shape[-2:]) if shape and len(shape) > 2 else ()


def _by_operations(work: GpuWork) -> tuple[list[Piece], Sequence[int]]:
    """A softmax over what a batched product made, and all else of that size."""
    operations = [(piece, piece.operation) for piece in work.pieces if piece.operation]
    products = {_outline(each.output) for _, each in operations if each.name in ("Bmm", "Baddbmm")} - {()}
    scores = [
        each.output for _, each in operations if each.name.endswith("Softmax") and _outline(each.output) in products
    ]
    outlines = set(map(_outline, scores))
    touching = [
        piece for piece, each in operations if outlines.intersection(map(_outline, (each.output, *each.inputs)))
    ]
    # A mask that needs no gradient is added on a line of its own, with nothing to do in the backward pass.
    return [*touching, *_between(work.of_kind(None), touching)], (scores[0] or ()) if scores else ()


def _between(candidates: Sequence[Piece], pieces: Sequence[Piece]) -> list[Piece]:
    found = []
    for function, of_function in grouped(pieces, _function).items():
        numbers = [piece.line.call.line for piece in of_function]
        within = range(min(numbers), max(numbers) + 1)
        found += [piece for piece in candidates if _function(piece) == function and piece.line.call.line in within]
    return found


def _function(piece: Piece) -> object:
    return piece.line.call.path, piece.line.call.function


def _by_source(work: GpuWork) -> list[Piece]:
    """With no gradients there are no operations to see: a softmax between two products, in one function."""
    found = []
    for pieces in grouped(work.of_kind(None), _function).values():
        codes = {piece.line.call.line: source_text.code_of(piece.line.call.source) for piece in pieces}
        products = [number for number, code in codes.items() if source_text.PRODUCT.search(code)]
        for softmax in [number for number, code in codes.items() if "softmax" in code.lower()][:1]:
            first = max((number for number in products if number <= softmax), default=None)
            last = min((number for number in products if number >= softmax), default=None)
            if first is not None and last is not None:
                found += [piece for piece in pieces if first <= piece.line.call.line <= last]
    return found


def _advice(process: ObservedProcess, piece: Piece) -> str:
    call = piece.line.call
    if "scaled_dot_product_attention" in (call.source or ""):
        return "That call fell back to its plain kernel. Give it 16-bit inputs with four dimensions, and a simple mask."
    if call.file.startswith("transformers/"):
        return 'Load the model with attn_implementation="sdpa", and without output_attentions.'
    if process.runs(r"torch/nn/modules/activation\.py:.*MultiheadAttention"):
        return "Call MultiheadAttention with need_weights=False."
    return "Use torch.nn.functional.scaled_dot_product_attention in place of the products and the softmax."


RULE = SlowAttention()
