"""A live table of the hottest functions."""

from gputui.model.history import Moment
from gputui.ui.keys import SCROLLING
from gputui.ui.panels.panel import ScrollingPanel
from gputui.ui.panels.sampling import SamplingPanel
from gputui.views.spans import Line
from gputui.views.top import top_table

MOST_ROWS = 100


class TopPanel(SamplingPanel, ScrollingPanel):
    scopes = ("Top", "Top and flame graph", SCROLLING)
    name = "Top"
    by_line = False
    _by_total = False

    def draw(self, moment: Moment, width: int, height: int) -> list[Line]:
        rows = self.tally.hottest(self.by_line, self.idle_too)
        if self._by_total:
            rows.sort(key=lambda row: -row.total)
        table, remarks = top_table(rows[:MOST_ROWS], width), self.remarks(width)
        if not rows:
            return remarks
        heading = table.heading("total" if self._by_total else "own", descending=True)
        return [*remarks, heading, *self.window(table.lines(), height - len(remarks) - 1)]

    def do_lines(self) -> None:
        self.by_line = not self.by_line

    def do_order(self) -> None:
        self._by_total = not self._by_total
