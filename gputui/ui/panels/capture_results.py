"""A capture's reading and tables."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

from gputui.model.captures import TABLES, CaptureSummary, Total
from gputui.model.history import Moment
from gputui.ui.dialogs import Field, Form
from gputui.ui.keys import SCROLLING
from gputui.ui.panels.panel import ListPanel, Owner, Page, Panel, remarks
from gputui.ui.scrolling import Size
from gputui.ui.selection import Subject
from gputui.ui.work import Computed
from gputui.views import capture
from gputui.views.spans import Line, wrap

ORDERS: dict[str, Callable[[Total], Any]] = {
    "total": lambda row: -row.total,
    "count": lambda row: -row.count,
    "mean": lambda row: -row.total / (row.count or 1),
    "max": lambda row: -row.most,
    "name": capture.shown_name,
}
PATH_SHOWN_FROM = 16  # rows


class Results(NamedTuple):
    totals: list[Total]
    heading: list[Line]
    rows: list[Line]


class CaptureResults(ListPanel):
    scopes = ("A capture", SCROLLING)
    moves_along = False
    names_subject = False

    def __init__(self, owner: Owner, subject: Subject, summary: CaptureSummary, listing: Callable[[], Panel]) -> None:
        super().__init__(owner, subject)
        self._summary, self._listing = summary, listing
        self._table = next((name for name in ("kernels", *TABLES) if summary.table(name)), "kernels")
        self._order, self._filter, self._full_name = "total", "", False
        self._results = Computed(owner, Results([], [], []))

    def update(self, moment: Moment) -> None:
        self._results.update(_results, self._summary, self._table, self._order, self._filter, self.size)

    def count(self) -> int:
        return len(self._results.value.totals)

    def title(self) -> Line:
        name, filtered = os.path.basename(self._summary.report), f"filter: {self._filter}" if self._filter else ""
        return [("Nsys", "accent bold"), (f" · {name}", ""), *remarks(filtered)]

    def draw(self, moment: Moment) -> Page:
        totals, heading, rows = self._results.value
        if self._full_name and self.selected is not None:
            return Page([], wrap(totals[self.selected].name, self.size.width))
        return Page(rows, heading, selected=self.selected, highlight=True)

    def activate(self, row: int) -> None:
        self.do_full_name()

    def do_right(self, step: int = 1) -> None:
        self._table = TABLES[(TABLES.index(self._table) + step) % len(TABLES)]
        self.select(0)

    def do_left(self) -> None:
        self.do_right(-1)

    def do_sort_next(self, step: int = 1) -> None:
        orders = list(ORDERS)
        self._order = orders[(orders.index(self._order) + step) % len(orders)]

    def do_sort_previous(self) -> None:
        self.do_sort_next(-1)

    def do_full_name(self) -> None:
        self._full_name = not self._full_name
        self.scroll.follows_selection = True

    def do_filter(self) -> None:
        self.owner.open_dialog(Form([Field("Names", self._filter, changed=self._set_filter)]))

    def _set_filter(self, text: str) -> None:
        self._filter = text

    def do_captures(self) -> None:
        self.owner.show(self._listing())

    def back(self) -> bool:
        if self._full_name:
            self._full_name = False
            return True
        filtered, self._filter = bool(self._filter), ""
        return filtered


def _results(summary: CaptureSummary, name: str, order: str, wanted: str, size: Size) -> Results:
    every = summary.table(name)
    totals = sorted((row for row in every if wanted.casefold() in row.name.casefold()), key=ORDERS[order])
    table = capture.totals_table(totals, sum(row.total for row in every), size.width)
    heading = capture.reading(summary, size.width, max(size.height // 5, 1))
    if size.height >= PATH_SHOWN_FROM:
        heading += [[(" for the GUI: " + summary.report, "muted")], []]
    tabs = [(f" {title} ", "accent bold reverse" if tab == name else "muted") for tab, title in capture.TITLES.items()]
    heading += [[(" ", ""), *tabs], table.heading(order, order != "name")]
    return Results(totals, heading, table.lines() or [[(" Nothing here.", "muted")]])
