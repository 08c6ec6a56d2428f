"""Totals by user."""

from gputui.model.history import Moment
from gputui.ui.keys import SCROLLING
from gputui.ui.panels.panel import ListPanel, Owner, Page
from gputui.ui.selection import Subject
from gputui.views.spans import Line
from gputui.views.users import UNKNOWN_USER, Totals, totals, users_table


class UsersPanel(ListPanel):
    scopes = ("Users", SCROLLING)
    moves_along = False
    names_subject = False
    has_own_selection = True
    opens_over_nodes = True

    def __init__(self, owner: Owner, subject: Subject) -> None:
        super().__init__(owner, subject)
        self._rows: list[Totals] = []

    def update(self, moment: Moment) -> None:
        selected = None if self.selected is None else self._rows[self.selected].user
        self._rows = totals(self.owner.feed.moments.values())
        self._selected = next((at for at, row in enumerate(self._rows) if row.user == selected), self._selected)

    def count(self) -> int:
        return len(self._rows)

    def title(self) -> Line:
        hosts = len(self.owner.feed.moments)
        return [("Users", "accent bold"), (f" · of {hosts} nodes" if hosts > 1 else "", "muted")]

    def draw(self, moment: Moment) -> Page:
        if not self._rows:
            return Page(self.message("No process is using a GPU."))
        table = users_table(self._rows, self.size.width)
        return Page(table.lines(), [table.heading()], selected=self.selected, highlight=True)

    def activate(self, row: int) -> None:
        if (user := self._rows[row].user) != UNKNOWN_USER:
            self.owner.show(None)
            self.owner.filter_rows(f"user:{user}")
