"""The charts that fill the spare rows."""

from gputui.gpu.cuda_order import Unit, unit_label
from gputui.model.history import Moment
from gputui.system import formats
from gputui.ui.panels.panel import Panel
from gputui.views.charts import history_charts
from gputui.views.spans import Line

ZOOMS = (1, 2, 5, 10, 30)
REDRAW_AFTER = 2.0  # seconds: a chart is most of the screen's work and traffic, and the sparklines move each tick


class HistoryPanel(Panel):
    scopes = ("Charts",)
    _zoom = 0
    _drawn: tuple[object, int, list[Line]] | None = None
    _unit: Unit | None = None

    def title(self) -> Line:
        line: Line = [("History", "accent bold")]
        if unit := self._unit:
            label = unit_label(unit.gpu.index, unit.mig.index if unit.mig else None)
            line += [(f" · GPU {label} ", ""), (formats.card_name(unit.gpu.name), "muted")]
        return line

    def draw(self, moment: Moment, width: int, height: int) -> list[Line]:
        unit = self._unit = self.subject.unit(moment.frame) or Unit(moment.frame.gpus[0])
        view = (moment.history, unit.label, self._zoom, width, height, self.context.feed.paused)
        if self._drawn and self._drawn[0] == view:
            age = (moment.slot - self._drawn[1]) * moment.history.interval
            if age == 0 or (0 < age < REDRAW_AFTER and moment.slot > 2 and not self.context.feed.paused):
                return self._drawn[2]
        self._drawn = (view, moment.slot, history_charts(moment, unit, ZOOMS[self._zoom], width, height))
        return self._drawn[2]

    def do_zoom_out(self) -> None:
        self._zoom = min(self._zoom + 1, len(ZOOMS) - 1)

    def do_zoom_in(self) -> None:
        self._zoom = max(self._zoom - 1, 0)
