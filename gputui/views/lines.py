"""GPU time and host time by line of source."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from gputui.model.probe import Kernel, Lines, LineTime, Operation, Rate
from gputui.model.stacks import Call
from gputui.nsys.kernels import short_name
from gputui.system import formats
from gputui.views import glyphs, source
from gputui.views.source import Margin
from gputui.views.spans import UNLIMITED, Line, Span, joined
from gputui.views.table import Column, Elastic, Table

MOST_PRINTED, MOST_PRINTED_BELOW, MOST_KERNELS = 15, 4, 15
OPENED_FROM = 10.0  # percent of the time
LISTED_FROM = 1.0
DTYPES = {"float64": "fp64", "float32": "fp32", "float16": "fp16", "bfloat16": "bf16"}

Key = tuple[int, ...]  # a row's position at each level of the tree


class Row(NamedTuple):
    key: Key
    line: LineTime  # for an operation, the line that it is below
    operation: Operation | None = None
    opens: bool = False
    is_open: bool = False

    @property
    def figures(self) -> LineTime | Operation:
        return self.operation or self.line

    @property
    def call(self) -> Call:
        return self.line.call


def cost(figures: LineTime | Operation) -> float:
    """The share of the step that the GPU works or waits for it."""
    if figures.gpu is None:
        return figures.host
    return figures.gpu + (figures.idle or 0)


def line_rows(lines: Lines, opened: Container[Key]) -> list[Row]:
    """The costliest first, so that a line that starves the GPU is not listed below all that feed it."""
    ranked = sorted(lines.lines, key=lambda own: (-cost(own.time), -own.time.host))
    return [row for at, own in enumerate(ranked) for row in _branch((at,), own.time, own.inside, opened)]


def _branch(key: Key, line: LineTime, inside: Sequence[LineTime], opened: Container[Key]) -> Iterator[Row]:
    below: list[LineTime | Operation] = sorted([*inside, *line.operations], key=lambda each: -cost(each))
    is_open = bool(below) and key in opened
    yield Row(key, line, opens=bool(below), is_open=is_open)
    for at, each in enumerate(below if is_open else ()):
        if isinstance(each, Operation):
            yield Row((*key, at), line, each)
        else:
            yield from _branch((*key, at), each, (), opened)


def summary(lines: Lines) -> Line:
    facts: list[Line] = []
    if lines.steps:
        facts.append(
            [(formats.counted(lines.steps, "step"), ""), (" of ", "muted"), (formats.seconds(lines.step_time), "")]
        )
    else:
        facts.append([(formats.seconds(lines.seconds), ""), (" traced", "muted")])
    if lines.gpu_idle is not None:
        tone = "warn" if lines.gpu_idle >= OPENED_FROM else ""
        facts.append([("GPU idle ", "muted"), (formats.percent(lines.gpu_idle), tone)])
    facts.append([(formats.card_name(lines.card) if lines.card else "on the CPU", "muted")])
    return joined(facts, (" · ", "muted"))


def line_table(lines: Lines, rows: Sequence[Row], width: int) -> Table[Row]:
    def backward(row: Row) -> Span:
        return ("", "") if row.operation else _share(row.line.backward, "muted")

    def bar(row: Row, size: int) -> Line:
        if row.figures.gpu is None:
            return glyphs.bar(row.figures.host / 100, size, "util")
        return glyphs.stacked_bar([(row.figures.gpu / 100, "util"), ((row.figures.idle or 0) / 100, "warn")], size)

    on_gpu = lines.card is not None
    columns: list[Column[Row] | Elastic[Row]] = []
    if on_gpu:
        columns.append(Column("GPU", lambda row: _share(row.figures.gpu, "util bold"), least=5))
        columns.append(Column("IDLE", lambda row: _share(row.figures.idle, "warn"), least=5))
    columns += [
        Column("HOST", lambda row: _share(row.figures.host, "" if on_gpu else "util bold"), least=5),
        Column("BACKWARD", backward, priority=5),
        Elastic("", bar, 6, 6 if width < 140 else 12, priority=10),
    ]
    if any(row.figures.rate != Rate() for row in rows):
        columns.append(Column("OF THE CARD", lambda row: _rate(row.figures.rate), priority=20))
    columns.append(Elastic("  LINE", lambda row, _: _described(row), 44 if width < 110 else 64, UNLIMITED))
    return Table(columns, rows, width)


def _share(share: float | None, style: str) -> Span:
    if share is None or share < 0.05:
        return "·", "faint"
    return f"{share:.0f}%" if share >= 99.95 else f"{share:.1f}%", style if share >= LISTED_FROM else "muted"


def _rate(rate: Rate) -> Span:
    """Of arithmetic and memory, the one that is nearer to the card's limit."""
    if rate.tflops is not None and (rate.tflops_share or 0) >= (rate.bandwidth_share or 0):
        text, share = f"{rate.tflops:g} TFLOP/s", rate.tflops_share
    elif rate.bandwidth is not None:
        text, share = f"{rate.bandwidth:g} GB/s", rate.bandwidth_share
    else:
        return "", ""
    return (text if share is None else f"{text} {share:3.0f}%"), "sm"


def _described(row: Row) -> Line:
    prefix = glyphs.branch(len(row.key) - 1, row.opens, row.is_open)
    if row.operation is None:
        return source.where(row.call, prefix)
    return [(prefix, ""), (row.operation.name, "bold"), ("  " + describe_operation(row.operation), "muted")]


def describe_operation(operation: Operation) -> str:
    """As in `bf16 [8, 512] [512, 64] → [8, 64], 12 calls, backward`."""
    words = [
        DTYPES.get(operation.dtype or "", operation.dtype or ""),
        *(str(list(shape)) for shape in operation.inputs),
    ]
    if operation.output is not None:
        words += ["→", str(list(operation.output))]
    calls = f"{operation.calls:g} calls" if operation.calls != 1 else ""
    return ", ".join(filter(None, (" ".join(filter(None, words)), calls, operation.timed)))


def margin(lines: Lines) -> Margin:
    """A library's line may run below several of the user's."""
    names = ("gpu", "idle", "host") if lines.card else ("host",)
    styles = {"gpu": "util bold", "idle": "warn", "host": "" if lines.card else "util bold"}
    sums: dict[tuple[str, int], Counter[str]] = {}
    for own in lines.lines:
        for line in (own.time, *own.inside):
            shares = {name: getattr(line, name) or 0 for name in names}
            sums.setdefault((line.call.path, line.call.line), Counter()).update(shares)

    def figures(shares: Counter[str]) -> Line:
        cells = (_share(shares[name], styles[name]) for name in names)
        return joined(([(text.rjust(5), style)] for text, style in cells), (" ", ""))

    heading: Line = [(" ".join(name.upper().rjust(5) for name in names), "muted")]
    return Margin(heading, {place: figures(shares) for place, shares in sums.items()})


def annotated_source(lines: Lines, context: int = source.CONTEXT) -> list[Line]:
    own_lines = sorted((own.time for own in lines.lines), key=lambda line: -cost(line))
    calls = [line.call for line in own_lines if max(cost(line), line.host) >= LISTED_FROM]
    calls += [line.call for own in lines.lines for line in own.inside if cost(line) >= OPENED_FROM]
    return source.annotated(calls, lines.excerpts, margin(lines), context)


def kernel_table(kernels: Sequence[Kernel], width: int) -> Table[Kernel]:
    columns: list[Column[Kernel] | Elastic[Kernel]] = [
        Column("SHARE", lambda kernel: _share(kernel.share, "util bold"), least=5),
        Column("CALLS", lambda kernel: (f"{kernel.calls:,}", "")),
        Column("EACH", lambda kernel: (formats.seconds(kernel.seconds / kernel.calls), ""), priority=30),
        Column("LINE", lambda kernel: (source.short_place(kernel.call) if kernel.call else "", "accent"), right=False),
        Elastic("KERNEL", lambda kernel, _: [(short_name(kernel.name), "")], 30, UNLIMITED),
    ]
    return Table(columns, kernels, width)


def lines_report(lines: Lines, width: int) -> list[Line]:
    """For printing: the costliest lines are opened, and small ones left out."""
    opened: set[Key] = set()
    for _level in range(2):
        opened |= {row.key for row in line_rows(lines, opened) if cost(row.figures) >= OPENED_FROM}
    rows = [row for row in line_rows(lines, opened) if _is_printed(row)]
    table = line_table(lines, rows, width)
    report = [[(" ", ""), *summary(lines)], *source.notes(lines.notes, width), [], table.heading(), *table.lines()]
    if listing := annotated_source(lines):
        report += [[], *listing]
    if lines.kernels:
        kernels = kernel_table(lines.kernels[:MOST_KERNELS], width)
        report += [[], kernels.heading(), *kernels.lines()]
    return report


def _is_printed(row: Row) -> bool:
    if row.key[0] >= MOST_PRINTED or max(row.key[1:], default=0) >= MOST_PRINTED_BELOW:
        return False
    return max(cost(row.figures), row.figures.host) >= LISTED_FROM / 2
