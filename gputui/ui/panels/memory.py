"""GPU memory by kind and by line of source."""

from collections.abc import Sequence

from gputui.model.probe import Memory
from gputui.model.requests import MeasureMemory, Target
from gputui.ui.keys import SCROLLING
from gputui.ui.panels.measurement import MeasurementPanel
from gputui.views import memory as view
from gputui.views.source import Margin
from gputui.views.spans import Line
from gputui.views.table import Table


class MemoryPanel(MeasurementPanel[Memory, view.Row]):
    scopes = ("Lines and memory", SCROLLING)
    name = "Memory"
    seconds = MeasureMemory.seconds

    def request(self, target: Target) -> MeasureMemory:
        return MeasureMemory(self.subject.host, target)

    def above(self, measured: Memory) -> list[Line]:
        return [*view.kinds(measured, self.size.width), *super().above(measured)]

    def rows_of(self, measured: Memory) -> Sequence[view.Row]:
        return view.memory_rows(measured, self.opened)

    def opened_at_first(self, measured: Memory) -> set[view.Key]:
        return {row.key for row in view.memory_rows(measured, ()) if row.share > 0.5}

    def table(self, measured: Memory, rows: Sequence[view.Row]) -> Table[view.Row]:
        return view.memory_table(measured, rows, self.size.width)

    def margin(self, measured: Memory) -> Margin:
        return view.margin(measured)

    def annotated(self, measured: Memory, context: int) -> list[Line]:
        return view.annotated_source(measured, context)

    def report(self, measured: Memory, width: int) -> list[Line]:
        return view.memory_report(measured, width)
