"""The end of a Slurm job's output, as it grows."""

from gputui.model.cluster import Job, JobOutput
from gputui.model.history import Moment
from gputui.model.requests import ReadJobOutput
from gputui.system import formats
from gputui.ui.keys import SCROLLING
from gputui.ui.panels.panel import Owner, Page, Panel, remarks
from gputui.ui.scrolling import FAR
from gputui.ui.work import Computed, Query
from gputui.views.spans import Line, wrap

LONGEST_PATH = 40


class JobOutputPanel(Panel):
    scopes = ("A job's output", SCROLLING)
    moves_along = False
    names_subject = False
    has_own_selection = True
    fills_an_empty_screen = True
    wants_room = True

    def __init__(self, owner: Owner, jobs: Panel, job: Job) -> None:
        super().__init__(owner, jobs.subject)
        self._jobs, self._job = jobs, job
        self._path = (job.errors if job.state == "FAILED" else None) or job.output or job.errors or ""
        self._output = Query[JobOutput](owner)
        self._lines = Computed[list[Line]](owner, [])
        self._follows = True

    def tick(self) -> None:
        if self._follows:
            self._output.ask(ReadJobOutput("", self._path))

    def update(self, moment: Moment) -> None:
        if self._output.answer:
            self._lines.update(_wrapped, self._output.answer.lines, self.size.width - 1)
        if self._follows:
            self.scroll.shown = self.scroll.shown._replace(top=FAR)

    def scroll_to(self, top: int) -> None:
        self._follows = top >= len(self._lines.value) - self.size.height
        self.scroll.to(top)

    def scroll_by(self, step: int) -> None:
        self.scroll_to(self.scroll.shown.top + step)

    def move(self, step: int) -> None:
        self.scroll_by(step)

    def title(self) -> Line:
        path = self._path if len(self._path) <= LONGEST_PATH else "…" + self._path[1 - LONGEST_PATH :]
        return [(f"Job {self._job.id}", "accent bold"), *remarks(path, style="")]

    def note(self) -> Line:
        answer = self._output.answer
        if not self._follows:
            return [("held; End follows", "warn")]
        return [(f"written {formats.duration(answer.time - answer.written)} ago", "muted")] if answer else []

    def draw(self, moment: Moment) -> Page:
        if self._output.error:
            return Page(self.message(self._output.error, "warn"))
        return Page(self._lines.value or self.message("Nothing is written yet." if self._output.answer else "Reading…"))

    def do_stream(self) -> None:
        job = self._job
        if not (job.errors and job.output):
            self.owner.tell("This job writes its errors to the same file.", "text")
            return
        self._path = job.output if self._path == job.errors else job.errors
        self.move(FAR)
        self.tick()

    def back(self) -> bool:
        self.owner.show(self._jobs)
        return True


def _wrapped(lines: tuple[str, ...], width: int) -> list[Line]:
    return [row for line in lines for row in wrap(line, width)]
