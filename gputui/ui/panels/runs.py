"""The runs of the scalars panel, to switch on and off, with the hyperparameters in which they differ."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from gputui.model.history import Moment
from gputui.model.requests import ReadScalars
from gputui.model.series import MOST_LISTED, Scalars
from gputui.ui.keys import SCROLLING
from gputui.ui.panels.panel import ListPanel, Owner, Page, Panel, remarks
from gputui.ui.work import Query
from gputui.views.scalars import runs_table
from gputui.views.spans import Line


class Switches(NamedTuple):
    off: Callable[[], tuple[str, ...]]
    set_off: Callable[[tuple[str, ...]], None]


class RunsPanel(ListPanel):
    scopes = ("Runs", SCROLLING)
    moves_along = False
    has_own_selection = True
    wants_room = True

    def __init__(self, owner: Owner, charts: Panel, request: ReadScalars, tag: int, switches: Switches) -> None:
        super().__init__(owner, charts.subject)
        view = replace(
            request.view, first_tag=tag, tag_count=1, dots=0, most_runs=MOST_LISTED, runs_off=(), settings=True
        )
        self._request, self._charts, self._switches = replace(request, view=view), charts, switches
        self._scalars = Query[Scalars](owner)
        self._first_column = 0

    @property
    def _runs(self) -> list[str]:
        return sorted(self._scalars.answer.runs[:MOST_LISTED]) if self._scalars.answer else []

    def tick(self) -> None:
        self._scalars.ask(self._request)

    def count(self) -> int:
        return len(self._runs)

    def title(self) -> Line:
        answer = self._scalars.answer
        tag = answer.series[0].tag if answer and answer.series else ""
        more = f"the newest {MOST_LISTED} of {len(answer.runs):,}" if answer and len(answer.runs) > MOST_LISTED else ""
        return [("Runs", "accent bold"), *remarks(tag, style=""), *remarks(more)]

    def draw(self, moment: Moment) -> Page:
        answer = self._scalars.answer
        if answer is None:
            return Page(self.message(self._scalars.error or "Reading…"))
        table = runs_table(answer, self._runs, self._switches.off(), self._first_column, self.size.width)
        hidden = len(answer.differing) - sum(name == "setting" for name in table.names)
        note = f"{hidden} more hyperparameters differ: ← and → show them." if hidden else ""
        footing = (
            self.message(note or "No hyperparameter was found that differs.") if hidden or not answer.differing else []
        )
        return Page(table.lines(), [table.heading()], footing, self.selected, highlight=True)

    def activate(self, row: int) -> None:
        self._switches.set_off(tuple(sorted(set(self._switches.off()) ^ {self._runs[row]})))

    def do_only(self) -> None:
        if self.selected is not None and self._scalars.answer:
            self._switches.set_off(tuple(run for run in self._scalars.answer.runs if run != self._runs[self.selected]))

    def do_all(self) -> None:
        self._switches.set_off(())

    def do_left(self) -> None:
        self._first_column = max(self._first_column - 1, 0)

    def do_right(self) -> None:
        if self._scalars.answer and self._first_column + 1 < len(self._scalars.answer.differing):
            self._first_column += 1

    def do_charts(self) -> None:
        self.owner.show(self._charts)

    def back(self) -> bool:
        self.do_charts()
        return True
