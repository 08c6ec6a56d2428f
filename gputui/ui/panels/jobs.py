"""The user's Slurm jobs, above the cluster's free GPUs."""

from gputui.model.cluster import Cluster
from gputui.model.history import Moment
from gputui.model.requests import ReadCluster
from gputui.system import formats
from gputui.ui.context import Context
from gputui.ui.cursor import Subject
from gputui.ui.keys import SCROLLING
from gputui.ui.panels.panel import ListPanel, Query
from gputui.views.cluster import cluster_lines, jobs_table
from gputui.views.spans import Line, wrap
from gputui.views.table import highlighted


class JobsPanel(ListPanel):
    scopes = ("Jobs", SCROLLING)
    follows_selection = False
    fills_an_empty_screen = True

    def __init__(self, context: Context, subject: Subject) -> None:
        super().__init__(context, subject)
        self._cluster = Query[Cluster](context)
        self._first_row = self._listed = 0

    def title(self) -> Line:
        cluster = self._cluster.answer
        return [("Slurm", "accent bold"), (f" · as of {formats.clock(cluster.time)}" if cluster else "", "muted")]

    def tick(self) -> None:
        self._cluster.ask(ReadCluster(""))

    def draw(self, moment: Moment, width: int, height: int) -> list[Line]:
        if not (cluster := self._cluster.answer):
            return wrap(self._cluster.error or "Asking Slurm…", width, "warn" if self._cluster.error else "muted")
        lines = wrap(cluster.error, width, "warn") if cluster.error else []
        below, jobs = cluster_lines(cluster, width), cluster.jobs
        room = min(max(height - len(lines) - len(below) - 3, height // 3), len(jobs))
        # Past the last job, the keys scroll the cluster's part.
        overflow = max(len(lines) + room + 3 + len(below) - height, 0)
        shown = self.visible(len(jobs) + overflow, room + overflow)
        first = min(max(min(self.selected, len(jobs) - 1) - room + 1, min(shown.top, len(jobs) - room)), self.selected)
        table = jobs_table(jobs[first : first + room], moment.frame.time, width)
        lines.append(table.heading() if jobs else [(" You have no jobs.", "muted")])
        self._first_row, self._listed = len(lines) - first, first + room
        lines += [
            highlighted(line, width) if at == self.selected else line for at, line in enumerate(table.lines(), first)
        ]
        why = jobs[self.selected].explanation if self.selected < len(jobs) else None
        lines += wrap(f"It waits because {why}.", width, "muted") if why and width < 140 else []
        return [*lines, [], *below[max(self.selected - len(jobs) + 1, 0) * bool(overflow) :]]

    def click(self, x: int, y: int) -> None:
        if y - self._first_row == self.selected:
            self.do_open()
        elif 0 <= y - self._first_row < self._listed:
            self.selected = y - self._first_row

    def do_open(self) -> None:
        for job in self._cluster.answer.jobs[self.selected :][:1] if self._cluster.answer else ():
            if job.state == "RUNNING":
                self.context.open_job(job.id.removesuffix("+0"))
            else:
                self.context.warn(f"Job {job.id} is {job.state.lower()}, so there is nothing to watch yet.")
