"""A live table of the hottest functions."""

from typing import NamedTuple

from gputui.model.history import Moment
from gputui.ui.keys import SCROLLING
from gputui.ui.panels.panel import Owner, Page
from gputui.ui.panels.sampling import Samples, SamplingPanel
from gputui.ui.selection import Subject
from gputui.ui.work import Computed
from gputui.views import top
from gputui.views.spans import Line

MOST_ROWS = 100


class Hottest(NamedTuple):
    summary: Line
    heading: Line
    rows: list[Line]


class TopPanel(SamplingPanel):
    scopes = ("Top", "Top and flame graph", SCROLLING)
    name = "Top"

    def __init__(
        self, owner: Owner, subject: Subject, workers: bool = False, idle_too: bool = False, by_line: bool = False
    ) -> None:
        super().__init__(owner, subject, workers, idle_too)
        self._by_line = by_line
        self._order = "own"
        self._hottest = Computed(owner, Hottest([], [], []))

    def update(self, moment: Moment) -> None:
        options = (self._by_line, self.idle_too, self._order, self.size.width)
        self._hottest.update(_hottest, self.samples, self.samples.count, *options)

    def note(self) -> Line:
        return self._hottest.value.summary

    def draw(self, moment: Moment) -> Page:
        _, heading, rows = self._hottest.value
        status = self.status(has_samples=bool(rows))
        return Page(rows, [*status, heading] if rows else status)

    def do_lines(self) -> None:
        self._by_line = not self._by_line

    def do_order(self) -> None:
        self._order = "total" if self._order == "own" else "own"


def _hottest(samples: Samples, _count: int, by_line: bool, idle_too: bool, order: str, width: int) -> Hottest:
    with samples.tally() as tally:
        rows = tally.hottest(by_line, idle_too)
        summary = top.summary(tally, idle_too) if tally.seconds else []
    if order == "total":
        rows.sort(key=lambda row: -row.total)
    table = top.top_table(rows[:MOST_ROWS], width)
    return Hottest(summary, table.heading(order, descending=True), table.lines())
