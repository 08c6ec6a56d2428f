"""The selected job's step, rate and loss, for the main screen."""

from gputui.model.requests import FindLogdirs, ReadScalars, Target
from gputui.model.series import Logdirs, Scalars, View
from gputui.ui.panels.panel import Owner
from gputui.ui.selection import Subject
from gputui.ui.work import Query
from gputui.views.scalars import progress_line
from gputui.views.spans import Line

READ_EVERY = 2.0
FIRST_SEARCH_GAP, LONGEST_SEARCH_GAP = 5.0, 60.0  # most processes write no scalars


class JobProgress:
    """Of one folder, or of one process whose folder it looks for."""

    def __init__(self, owner: Owner, subject: Subject, folder: str | None) -> None:
        self.key = self.key_of(subject, folder)
        self._owner, self._subject, self._folder = owner, subject, folder
        self._search, self._scalars = Query[Logdirs](owner, self._found), Query[Scalars](owner)
        self._due, self._search_gap = 0.0, FIRST_SEARCH_GAP

    @staticmethod
    def key_of(subject: Subject, folder: str | None) -> object:
        return (subject.host, folder) if folder else subject.process_key

    def tick(self) -> None:
        now, subject = self._owner.clock(), self._subject
        if now < self._due and self._owner.feed.live:
            return
        if self._folder:
            self._scalars.ask(ReadScalars(subject.host, self._folder, View(most_runs=1)))
            self._due = now + READ_EVERY
        elif subject.process:
            self._search.ask(FindLogdirs(subject.host, Target.of(subject.process)))
            self._due = now + self._search_gap
            self._search_gap = min(2 * self._search_gap, LONGEST_SEARCH_GAP)

    def _found(self, logdirs: Logdirs) -> None:
        if logdirs.own:
            self._folder, self._due = logdirs.own, 0.0
            self.tick()

    def lines(self) -> list[Line]:
        answer = self._scalars.answer
        if not answer or not answer.series or answer.progress is not None:
            return []
        return [[(" ", ""), *progress_line(answer.series[0], answer.time)]]
