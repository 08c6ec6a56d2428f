"""How the recorded job ended."""

from gputui.model.endings import Ending
from gputui.model.history import Moment
from gputui.model.requests import ReadEnding
from gputui.ui.keys import SCROLLING
from gputui.ui.panels.panel import Owner, Page, Panel
from gputui.ui.selection import Subject
from gputui.ui.work import Computed
from gputui.views.ending import ending_lines
from gputui.views.spans import Line


class EndingPanel(Panel):
    scopes = ("Ending", SCROLLING)
    moves_along = False
    opens_over_nodes = True
    opens_maximized = True

    def __init__(self, owner: Owner, subject: Subject = Subject("")) -> None:  # noqa: B008
        super().__init__(owner, subject)
        self._ending: Ending | None = None
        self._instead = "Reading…"
        self._lines = Computed[list[Line]](owner, [])
        owner.ask(ReadEnding(subject.host), self._read, self._failed)

    def _read(self, ending: Ending) -> None:
        self._ending = ending

    def _failed(self, error: str) -> None:
        self._instead = error

    def update(self, moment: Moment) -> None:
        if self._ending:
            self._lines.update(ending_lines, self._ending, self.size.width)

    def title(self) -> Line:
        return self.titled("How it ended")

    def draw(self, moment: Moment) -> Page:
        return Page(self._lines.value or self.message(self._instead))

    def do_go(self) -> None:
        if self._ending:
            self.owner.feed.go_to(
                self._ending.member.host, self._ending.frames[-1].time if self._ending.frames else None
            )
            self.owner.show(None)
