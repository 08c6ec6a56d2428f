"""A capture's reading and tables."""

import os
from collections.abc import Callable
from typing import Any

from gputui.model.captures import TABLES, CaptureSummary, Total
from gputui.model.history import Moment
from gputui.ui.context import Context
from gputui.ui.cursor import Subject
from gputui.ui.dialogs import Prompt
from gputui.ui.keys import SCROLLING
from gputui.ui.panels.panel import ListPanel, Panel
from gputui.views import capture
from gputui.views.spans import Line, wrap
from gputui.views.table import highlighted

ORDERS: dict[str, Callable[[Total], Any]] = {
    "total": lambda row: -row.total,
    "count": lambda row: -row.count,
    "mean": lambda row: -row.total / (row.count or 1),
    "max": lambda row: -row.most,
    "name": capture.shown_name,
}


class CaptureResults(ListPanel):
    scopes = ("A capture", SCROLLING)
    moves_along = False

    def __init__(
        self, context: Context, subject: Subject, summary: CaptureSummary, listing: Callable[[], Panel]
    ) -> None:
        super().__init__(context, subject)
        self._summary, self._list = summary, listing
        self._table = next((name for name in ("kernels", *TABLES) if summary.table(name)), "kernels")
        self._order, self._filter, self._full_name = "total", "", False

    def title(self) -> Line:
        filtered = f" · filter: {self._filter}" if self._filter else ""
        return [("Nsys", "accent bold"), (f" · {os.path.basename(self._summary.report)}", ""), (filtered, "warn")]

    def draw(self, moment: Moment, width: int, height: int) -> list[Line]:
        every = self._summary.table(self._table)
        rows = sorted((row for row in every if self._filter.casefold() in row.name.casefold()), key=ORDERS[self._order])
        if self._full_name and rows:
            return wrap(rows[min(self.selected, len(rows) - 1)].name, width)[:height]
        lines = capture.reading(self._summary, width, max(height // 5, 1))
        lines += [[(" for the GUI: " + self._summary.report, "muted")], []] * (height > 15)
        tabs = (
            (f" {title} ", "accent bold reverse" if name == self._table else "muted")
            for name, title in capture.TITLES.items()
        )
        lines.append([(" ", ""), *tabs])
        shown = self.visible(len(rows), height - len(lines) - 1)
        table = capture.totals_table(rows[shown.top : shown.stop], sum(row.total for row in every), width)
        body = [
            highlighted(line, width) if at == self.selected else line
            for at, line in enumerate(table.lines(), shown.top)
        ]
        return [*lines, table.heading(self._order, self._order != "name"), *(body or [[(" Nothing here.", "muted")]])]

    def do_right(self, step: int = 1) -> None:
        self._table, self.selected = TABLES[(TABLES.index(self._table) + step) % len(TABLES)], 0

    def do_left(self) -> None:
        self.do_right(-1)

    def do_sort_next(self, step: int = 1) -> None:
        self._order = list(ORDERS)[(list(ORDERS).index(self._order) + step) % len(ORDERS)]

    def do_sort_previous(self) -> None:
        self.do_sort_next(-1)

    def do_full_name(self) -> None:
        self._full_name = not self._full_name

    def do_filter(self) -> None:
        self.context.dialog = Prompt("Filter", self._filter, lambda text: setattr(self, "_filter", text))

    def do_captures(self) -> None:
        self.context.show(self._list())

    def back(self) -> bool:
        undone = self._full_name or bool(self._filter)
        self._filter, self._full_name = self._filter * self._full_name, False
        return undone
