"""The user's Slurm jobs, above the cluster's free GPUs."""

from typing import NamedTuple

from gputui.model.cluster import Cluster, Job
from gputui.model.history import Moment
from gputui.model.requests import ReadCluster
from gputui.system import formats
from gputui.ui.keys import SCROLLING
from gputui.ui.panels.panel import ListPanel, Owner, Page
from gputui.ui.selection import Subject
from gputui.ui.work import Computed, Query
from gputui.views.cluster import cluster_lines, jobs_table
from gputui.views.spans import Line, wrap

EXPLAINED_IN_THE_TABLE_FROM = 140  # columns


class Tables(NamedTuple):
    jobs: tuple[Job, ...]
    heading: list[Line]
    rows: list[Line]
    cluster: list[Line]


class JobsPanel(ListPanel):
    scopes = ("Jobs", SCROLLING)
    moves_along = False
    names_subject = False
    has_own_selection = True
    fills_an_empty_screen = True

    def __init__(self, owner: Owner, subject: Subject) -> None:
        super().__init__(owner, subject)
        self._cluster = Query[Cluster](owner)
        self._tables = Computed[Tables | None](owner, None)

    def tick(self) -> None:
        self._cluster.ask(ReadCluster(""))

    def update(self, moment: Moment) -> None:
        if self._cluster.answer:
            self._tables.update(_tables, self._cluster.answer, moment.frame.time, self.size.width)

    def count(self) -> int:
        return len(self._tables.value.jobs) if self._tables.value else 0

    def title(self) -> Line:
        cluster = self._cluster.answer
        return [("Slurm", "accent bold"), (f" · as of {formats.clock(cluster.time)}" if cluster else "", "muted")]

    def draw(self, moment: Moment) -> Page:
        tables, selected, (width, height) = self._tables.value, self.selected, self.size
        if self._cluster.error:
            return Page(self.message(self._cluster.error, "warn"))
        if tables is None:
            return Page(self.message("Asking Slurm…"))
        below: list[Line] = [[], *tables.cluster]
        explanation = None if selected is None else tables.jobs[selected].explanation
        if explanation and width < EXPLAINED_IN_THE_TABLE_FROM:
            below = wrap(f"It waits because {explanation}.", width, "muted") + below
        if len(below) <= height * 2 // 3:
            return Page(tables.rows, tables.heading, below, selected, highlight=True)
        return Page(tables.rows + below, tables.heading, selected=selected, highlight=True)

    def activate(self, row: int) -> None:
        if self._tables.value is None or self._cluster.error:
            return
        job = self._tables.value.jobs[row]
        if job.state == "RUNNING":
            self.owner.open_job(job.id.removesuffix("+0"))
        else:
            self.owner.warn(f"Job {job.id} is {job.state.lower()}, so there is nothing to watch yet.")


def _tables(cluster: Cluster, now: float, width: int) -> Tables:
    table = jobs_table(cluster.jobs, now, width)
    heading = wrap(cluster.error, width, "warn") if cluster.error else []
    heading.append(table.heading() if cluster.jobs else [(" You have no jobs.", "muted")])
    return Tables(cluster.jobs, heading, table.lines(), cluster_lines(cluster, width))
