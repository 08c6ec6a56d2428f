"""The key table, and what the screen's words mean."""

from gputui import __version__
from gputui.model.history import Moment
from gputui.ui.keys import EVERYWHERE, KEYS
from gputui.ui.panels.panel import Owner, Page, Panel
from gputui.ui.selection import Subject
from gputui.views.spans import Line, fit, side_by_side, wrap

COLUMN_WIDTH = 72
TERM_WIDTH = 14
WORDS = {
    "UTIL": "the share of time in which any kernel ran, however small",
    "SM": "the share of the card's cores that had work (Hopper and newer)",
    "GPU%": "a process's share of the card's time",
    "free": "healthy, with no compute process and no memory to speak of",
    "throttled": "heat or a hardware slowdown has cut the clocks",
    "empty": "it reads busy while almost nothing computes",
    "idle, growing": "a process holds memory that it does not use, or ever more of it",
    "unused": "a Slurm job has the card and runs nothing on it",
    "armed": "started under nsys, so that n can capture it",
    "unattributed": "used memory that no listed process owns",
    "N/A": "not measured: gputui never guesses a number",
}


class HelpPanel(Panel):
    moves_along = False
    names_subject = False

    def __init__(self, owner: Owner, first_scopes: tuple[str, ...]) -> None:
        super().__init__(owner, Subject(""))
        self._order = dict.fromkeys((*first_scopes, EVERYWHERE, *KEYS))
        self._lines: list[Line] = []
        self._width = 0

    def update(self, moment: Moment) -> None:
        if self.size.width != self._width:
            sections = {scope: {key.label: key.help for key in KEYS[scope]} for scope in self._order}
            self._lines, self._width = _columns(sections | {"Words": WORDS}, self.size.width), self.size.width

    def title(self) -> Line:
        return [("Help", "accent bold"), (f" · gputui {__version__}", "muted")]

    def draw(self, moment: Moment) -> Page:
        return Page(self._lines)


def _columns(sections: dict[str, dict[str, str]], width: int) -> list[Line]:
    columns: list[list[Line]] = [[] for _ in range(max(width // COLUMN_WIDTH, 1))]
    column_width = width // len(columns)
    for title, entries in sections.items():
        column = min(columns, key=len)
        column.append([(" " + title, "bold")])
        for term, meaning in entries.items():
            for row, line in enumerate(wrap(meaning, column_width - TERM_WIDTH - 1, indent="")):
                column.append([(" " + fit("" if row else term, TERM_WIDTH), "accent"), *line])
        column.append([])
    return side_by_side(columns, column_width)[:-1]
