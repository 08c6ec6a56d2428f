"""Tables that fit a width by dropping their least useful columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from gputui.system.text import clean
from gputui.views.spans import Line, Span, cells, crop, fit

Row = TypeVar("Row")

ALWAYS = 100


@dataclass(frozen=True)
class Column(Generic[Row]):
    """As wide as its widest cell, within its bounds."""

    title: str
    cell: Callable[[Row], Span]
    right: bool = True
    least: int = 0
    most: int = 24
    priority: int = ALWAYS
    name: str = ""


@dataclass(frozen=True)
class Elastic(Generic[Row]):
    """Shares the width that is left over."""

    title: str
    draw: Callable[[Row, int], Line]
    least: int
    most: int
    priority: int = ALWAYS
    name: str = ""
    right = False


class Table(Generic[Row]):
    """Lines start with a blank span, in whose place the caller may put a mark."""

    def __init__(self, columns: Sequence[Column[Row] | Elastic[Row]], rows: Sequence[Row], width: int) -> None:
        self._gap = 1 if width < 100 else 2
        self._rows = rows
        self._cells = {
            id(column): [(clean(text), style) for text, style in map(column.cell, rows)]
            for column in columns
            if isinstance(column, Column)
        }
        sized = [(column, self._natural_width(column)) for column in columns]
        while (spare := self._spare(sized, width)) < 0 and any(column.priority < ALWAYS for column, _ in sized):
            del sized[min(range(len(sized)), key=lambda at: sized[at][0].priority)]
        elastic = sorted((c for c, _ in sized if isinstance(c, Elastic)), key=lambda column: column.most)
        extra = {}
        for served, column in enumerate(elastic):
            extra[id(column)] = max(min(spare // (len(elastic) - served), column.most - column.least), 0)
            spare -= extra[id(column)]
        self._columns = [(column, size + extra.get(id(column), 0)) for column, size in sized]

    def _natural_width(self, column: Column[Row] | Elastic[Row]) -> int:
        if isinstance(column, Elastic):
            return column.least
        widest = max((cells(text) for text, _ in self._cells[id(column)]), default=0)
        return max(min(widest, column.most), column.least, len(column.title))

    def _spare(self, sized: Sequence[tuple[object, int]], width: int) -> int:
        return width - 2 + self._gap - sum(size + self._gap for _, size in sized)

    def heading(self, sorted_by: str | None = None, descending: bool = False) -> Line:
        line: Line = [(" ", "")]
        for column, size in self._columns:
            if column.name != sorted_by:
                line.append((fit(column.title, size, column.right) + " " * self._gap, "muted"))
            else:
                title = column.title.rjust(size if column.right else 0) + ("▼" if descending else "▲")
                line.append((title.ljust(size + self._gap), "accent bold"))
        return [*line[:-1], (line[-1][0].rstrip(), line[-1][1])]

    def lines(self) -> list[Line]:
        lines: list[Line] = [[(" ", "")] for _ in self._rows]
        for column, size in self._columns:
            last = column is self._columns[-1][0]
            gap = "" if last else " " * self._gap
            if isinstance(column, Elastic):
                for line, row in zip(lines, self._rows, strict=True):
                    line += [*crop(column.draw(row, size), size, pad=not last), (gap, "")]
            else:
                for line, (text, style) in zip(lines, self._cells[id(column)], strict=True):
                    line.append((fit(text, size, column.right) + gap, style))
        return lines

    @property
    def names(self) -> list[str]:
        return [column.name for column, _ in self._columns]

    def name_at(self, x: int) -> str:
        edge = 1
        for column, size in self._columns:
            edge += size + self._gap
            if x < edge:
                return column.name
        return ""


def highlighted(line: Line, width: int) -> Line:
    """The mark keeps the selection plain to see without colour."""
    return [(text, f"{style} on_selection") for text, style in crop([("▶", "accent"), *line[1:]], width, pad=True)]
