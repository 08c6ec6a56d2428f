"""The charts that fill the spare rows."""

from gputui.gpu.cuda_order import Unit, unit_label
from gputui.model.history import Moment
from gputui.system import formats
from gputui.ui.panels.panel import Owner, Page, Panel
from gputui.ui.selection import Subject
from gputui.views.charts import history_charts
from gputui.views.spans import Line

ZOOMS = (1, 2, 5, 10, 30)
REDRAW_AFTER = 2.0  # seconds: a chart is most of the screen's work and traffic, and the sparklines move each tick
FIRST_SLOTS = 2  # until there is a line to see, every tick is drawn


class HistoryPanel(Panel):
    scopes = ("Charts",)

    def __init__(self, owner: Owner, subject: Subject) -> None:
        super().__init__(owner, subject)
        self._zoom = 0
        self._unit: Unit | None = None
        self._lines: list[Line] = []
        self._view: object = None
        self._slot = 0

    def update(self, moment: Moment) -> None:
        unit = self._unit = self.subject.unit(moment.frame) or Unit(moment.frame.gpus[0])
        process = self.subject.process
        stepping = process.pid if process and process.steps else None
        view = (moment.history, unit.label, stepping, self._zoom, self.size)
        if view != self._view or self._is_outdated(moment):
            self._view, self._slot = view, moment.slot
            width, height = self.size.width, max(self.size.height, 2)
            self._lines = history_charts(moment, unit, stepping, ZOOMS[self._zoom], width, height)

    def _is_outdated(self, moment: Moment) -> bool:
        age = (moment.slot - self._slot) * moment.history.interval
        if self.owner.feed.paused or moment.slot <= FIRST_SLOTS:
            return age != 0
        return not 0 <= age < REDRAW_AFTER

    def title(self) -> Line:
        line: Line = [("History", "accent bold")]
        if unit := self._unit:
            label = unit_label(unit.gpu.index, unit.mig.index if unit.mig else None)
            line += [(f" · GPU {label} ", ""), (formats.card_name(unit.gpu.name), "muted")]
        return line

    def draw(self, moment: Moment) -> Page:
        return Page(self._lines[: self.size.height])

    def do_zoom_out(self) -> None:
        self._zoom = min(self._zoom + 1, len(ZOOMS) - 1)

    def do_zoom_in(self) -> None:
        self._zoom = max(self._zoom - 1, 0)
