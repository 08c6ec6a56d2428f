"""Who holds the GPUs of each partition."""

from gputui.model.cluster import Holders
from gputui.model.history import Moment
from gputui.model.requests import ReadHolders
from gputui.system import formats
from gputui.ui.keys import SCROLLING
from gputui.ui.panels.panel import Owner, Page, Panel, remarks
from gputui.ui.work import Computed, Query
from gputui.views.cluster import holder_lines
from gputui.views.spans import Line


class HoldersPanel(Panel):
    """It asks once, since the answer takes in every running job of the cluster."""

    scopes = ("Holders", SCROLLING)
    moves_along = False
    names_subject = False
    has_own_selection = True
    fills_an_empty_screen = True
    wants_room = True

    def __init__(self, owner: Owner, jobs: Panel) -> None:
        super().__init__(owner, jobs.subject)
        self._jobs = jobs
        self._holders = Query[Holders](owner)
        self._lines = Computed[list[Line]](owner, [])
        self.do_refresh()

    def do_refresh(self) -> None:
        self._holders.ask(ReadHolders(""))

    def update(self, moment: Moment) -> None:
        if self._holders.answer:
            self._lines.update(holder_lines, self._holders.answer, self.size.width)

    def title(self) -> Line:
        as_of = f"as of {formats.clock(self._holders.answer.time)}" if self._holders.answer else ""
        return [("Who holds the GPUs", "accent bold"), *remarks(as_of, style="muted")]

    def draw(self, moment: Moment) -> Page:
        if self._holders.error:
            return Page(self.message(self._holders.error, "warn"))
        return Page(self._lines.value[1:], self._lines.value[:1] or self.message("Asking Slurm…"))

    def back(self) -> bool:
        self.owner.show(self._jobs)
        return True
