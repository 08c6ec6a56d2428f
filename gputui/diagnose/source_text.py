"""What the text of a line says about it. It is the weakest evidence, and counts where no library's frame tells."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal

from gputui.model.probe import Excerpt
from gputui.model.stacks import Call

TextActivity = Literal["io", "data", "sync", "copy", "waiting", "python", "launch"]

STRINGS_AND_COMMENTS = re.compile(r"""(?<!f)("[^"]{8,}"|'[^']{8,}')|#.*""")
FETCH_WHOLE = re.compile(r"\.(cpu|numpy|asnumpy)\(|\.to\((device=)?.cpu|\.get\(\)")
FETCH = re.compile(rf"{FETCH_WHOLE.pattern}|\.(item|tolist|synchronize|block_until_ready)\(")
COPY = re.compile(
    r"\.(cuda|pin_memory)\(|\.to\([^)]*(?i:dev|cuda|rank|gpu|non_blocking)"
    r"|\b(tensor|as_tensor|\w+Tensor|from_numpy)\(.*\bdevice\b|\b(cp|cupy|jnp)\.(as)?array\(|device_put\("
)
PRODUCT = re.compile(r"[\w)\]] ?@ ?[\w(]|\b(matmul|bmm|baddbmm|addmm|mm|einsum|linear|conv\dd|cdist)\(")
TABLE: tuple[tuple[TextActivity, re.Pattern[str]], ...] = (
    ("io", re.compile(r"\.(write\w*|flush|dump|save\w*|imwrite|to_csv|tofile)\(|fsync\(|\bopen\(.*, .[wax]b?.[,)]")),
    ("sync", re.compile(rf"{FETCH.pattern}|\b(nonzero|masked_select|unique|bincount)\(|\btorch\.(equal|allclose)\(")),
    ("copy", COPY),
    ("data", re.compile(r"\.read\w*\(|\b(np|numpy|pickle|json)\.loads?\(|\b(imread|imdecode|fromfile|decompress)\(")),
    ("waiting", re.compile(r"\bsleep\(|\.(acquire|recv|wait)\(|^with .*lock")),
    ("python", re.compile(r"\b(np|numpy|sklearn|scipy|pandas|pd|cv2|gc|re|math|random)\.\w")),
)
TENSOR_CODE = re.compile(r"\b(torch|F|nn|tf|jnp|jax|cp|cupy)\.\w|\w @ \w")
IN_PLACE = re.compile(r"\.\w*[a-z]_\(|\bout=|\.(step|backward|replay|zero_grad)\(")
# Python needs the value here, so a tensor in it makes the host wait.
NEEDS_A_VALUE = re.compile(r"^(if|elif|while|assert)\b|\b(?<!\.)(float|int|bool|print|max|min|sorted)\(| if .* else ")
COMPARISON = r"==|!=|[<>]|~|\.(bool|isnan|isinf|isfinite|eq|ne|gt|lt|ge|le)\(|\b(isin|isnan|isfinite)\("
MASK_AS_INDEX = re.compile(rf"[\w)\]]\[[^\]]*({COMPARISON}|mask)")
INDEX = re.compile(r"[\w)\]]\[([^\]]*)\]")
ASSIGNMENT = re.compile(
    r"^(?:for (?P<looped>.+?) in |(?P<set>[^=(]+?)\s*[-+*/|]?=(?!=)|(?P<filled>\w+)\.(append|extend)\()"
)
KEEPS = (re.compile(r"\.(append|extend)\(|\] = "), re.compile(r"\.(add|update)\(|\+="))  # the surer first
NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*")
TAKES_NEXT = re.compile(r"^(async )?for .* in |\bnext\(")


def code_of(source: str | None) -> str:
    return STRINGS_AND_COMMENTS.sub("", source or "").strip()


def activity_of(source: str | None) -> TextActivity | None:
    code = code_of(source)
    return next((activity for activity, pattern in TABLE if pattern.search(code)), None)


def keeper(ran: Sequence[Call]) -> Call | None:
    """What keeps an object cannot be measured, but of the lines that a step runs there is often only one that could."""
    for pattern in KEEPS:
        found = [call for call in ran if pattern.search(code := code_of(call.source)) and ".item(" not in code]
        if found:
            return found[0] if len(found) == 1 else None
    return None


class Listing:
    """The source around the lines that the probe saw."""

    def __init__(self, excerpts: Iterable[Excerpt]) -> None:
        self._excerpts = list(excerpts)

    def _around(self, call: Call) -> tuple[Sequence[str], Sequence[str]]:
        """The code before and after the call, within its function."""
        for excerpt in self._excerpts:
            at = call.line - excerpt.first
            if excerpt.path == call.path and 0 <= at < len(excerpt.lines):
                return _within_a_function(excerpt.lines[:at][::-1]), _within_a_function(excerpt.lines[at + 1 :])
        return (), ()

    def indexes_by_a_mask(self, call: Call) -> bool:
        """The size of the result depends on the data, so the host waits for it."""
        code = code_of(call.source)
        indices = {name for index in INDEX.findall(code) for name in NAME.findall(index)}
        masks = (_assigned(line) for line in self._around(call)[0] if re.search(COMPARISON, line))
        return bool(MASK_AS_INDEX.search(code)) or any(indices & names for names in masks)

    def feeds_the_gpu(self, own_calls: Sequence[Call]) -> bool:
        """Whether what the innermost call computes is then copied to the GPU, and did not come from there."""
        for call in own_calls:
            code, (before, after) = code_of(call.source), self._around(call)
            if any(map(FETCH.search, (code, *before[:3]))):
                return False
            names = _assigned(code)
            for line in (code, *after):
                if line is code or names & set(NAME.findall(line)):
                    if COPY.search(line):
                        return True
                    names |= _assigned(line)
        return False


def _within_a_function(lines: Sequence[str]) -> list[str]:
    codes = [code_of(line) for line in lines]
    ends = (at for at, code in enumerate(codes) if code.startswith(("def ", "async def ", "class ")))
    return codes[: next(ends, len(codes))]


def _assigned(code: str) -> set[str]:
    found = ASSIGNMENT.match(code)
    return set(NAME.findall(found["looped"] or found["set"] or found["filled"])) if found else set()
