"""GPU time by line of source."""

from collections.abc import Sequence

from gputui.model.probe import Lines
from gputui.model.requests import MeasureLines, Target
from gputui.ui.keys import SCROLLING
from gputui.ui.panels.measurement import MeasurementPanel
from gputui.ui.panels.panel import Owner, Page
from gputui.ui.selection import Subject
from gputui.views import lines as view
from gputui.views import source
from gputui.views.source import Margin
from gputui.views.spans import Line
from gputui.views.table import Table


class LinesPanel(MeasurementPanel[Lines, view.Row]):
    scopes = ("Lines and memory", "Lines", SCROLLING)
    name = "Lines"
    seconds = MeasureLines.seconds

    def __init__(self, owner: Owner, subject: Subject, kernels: bool = False) -> None:
        self._kernels_wanted, self._kernels_asked = kernels, False
        super().__init__(owner, subject)

    def request(self, target: Target) -> MeasureLines:
        """Each press of the key is one pause of the job, and no more."""
        self._kernels_asked, self._kernels_wanted = self._kernels_wanted, False
        return MeasureLines(self.subject.host, target, kernels=self._kernels_asked)

    def take(self, measured: Lines) -> None:
        super().take(measured)
        if self._kernels_asked and measured.kernels:
            self.view = "kernels"
        elif self.view == "kernels" and not measured.kernels:
            self.view = "rows"
        if self._kernels_wanted:
            self.do_refresh()

    def do_kernels(self) -> None:
        if self.measured and self.measured.kernels:
            self.switch_to("kernels")
        elif not self.owner.feed.live:
            self.owner.warn("The recording has no kernel names.")
        elif not (self.is_measuring and self._kernels_asked):
            self._kernels_wanted = True
            self.do_refresh()

    def lay_out(self, measured: Lines) -> Page:
        if self.view != "kernels":
            return super().lay_out(measured)
        table = view.kernel_table(measured.kernels, self.size.width)
        return Page(table.lines(), [table.heading()])

    def above(self, measured: Lines) -> list[Line]:
        return [[(" ", ""), *view.summary(measured)], *source.notes(measured.notes, self.size.width)]

    def rows_of(self, measured: Lines) -> Sequence[view.Row]:
        return view.line_rows(measured, self.opened)

    def opened_at_first(self, measured: Lines) -> set[view.Key]:
        return {row.key for row in view.line_rows(measured, ()) if view.cost(row.figures) > 50}

    def table(self, measured: Lines, rows: Sequence[view.Row]) -> Table[view.Row]:
        return view.line_table(measured, rows, self.size.width)

    def margin(self, measured: Lines) -> Margin:
        return view.margin(measured)

    def annotated(self, measured: Lines, context: int) -> list[Line]:
        return view.annotated_source(measured, context)

    def report(self, measured: Lines, width: int) -> list[Line]:
        return view.lines_report(measured, width)
