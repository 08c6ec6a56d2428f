"""The selected job's step, rate and loss, for the main screen."""

from gputui.model.requests import FindLogdirs, ReadScalars, Target
from gputui.model.series import Logdirs, Scalars, View
from gputui.ui.context import Context
from gputui.ui.cursor import Subject
from gputui.ui.panels.panel import Query
from gputui.views.scalars import progress_line
from gputui.views.spans import Line

READ_EVERY = 2.0
SEARCH_AGAIN = (5.0, 60.0)  # at first, and at most: most processes write no scalars


class JobProgress:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._reset(None)

    def _reset(self, key: object) -> None:
        self._key = key
        self._found, self._scalars = Query[Logdirs](self._context), Query[Scalars](self._context)
        self._due, self._pause = 0.0, SEARCH_AGAIN[0]

    def tick(self, subject: Subject | None, owned: bool) -> None:
        context, process = self._context, subject.process if subject and owned else None
        key = (context.feed, context.logdir or (subject and process and (subject.host, process.identity)))
        if key != self._key:
            self._reset(key)
        folder = context.logdir or (self._found.answer and self._found.answer.own)
        if subject is None or (
            context.clock() < self._due and (self._scalars.answer or self._scalars.error or not folder)
        ):
            return
        if folder:
            self._scalars.ask(ReadScalars(subject.host, folder, View(most_runs=1)))
            self._due = context.clock() + READ_EVERY * context.feed.live
        elif process:
            request = FindLogdirs(subject.host, Target.of(process))
            self._found.ask(
                request, lambda found: self.tick(subject, owned) if found.own and key == self._key else None
            )
            self._due, self._pause = (
                context.clock() + self._pause * context.feed.live,
                min(2 * self._pause, SEARCH_AGAIN[1]),
            )

    def line(self) -> Line:
        answer = self._scalars.answer
        shown = answer and answer.series and answer.progress is None and not self._context.feed.frozen
        return [(" ", ""), *progress_line(answer.series[0], answer.time)] if answer and shown else []
