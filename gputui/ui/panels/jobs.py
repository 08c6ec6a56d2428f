"""The user's Slurm jobs, above the cluster's free GPUs."""

from functools import partial
from typing import NamedTuple

from gputui.model.cluster import ENDED, Cluster, Job
from gputui.model.history import Moment
from gputui.model.requests import CancelJob, ReadCluster
from gputui.system import formats
from gputui.ui.dialogs import Confirm
from gputui.ui.keys import SCROLLING
from gputui.ui.panels.holders import HoldersPanel
from gputui.ui.panels.job_output import JobOutputPanel
from gputui.ui.panels.panel import ListPanel, Owner, Page
from gputui.ui.selection import Subject
from gputui.ui.work import Computed, Query
from gputui.views.cluster import cluster_lines, jobs_table
from gputui.views.spans import Line, shorten, wrap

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
    wants_room = True

    def __init__(self, owner: Owner, subject: Subject) -> None:
        super().__init__(owner, subject)
        self._cluster = Query[Cluster](owner)
        self._tables = Computed[Tables | None](owner, None)
        self._listed: tuple[Job, ...] = ()

    def tick(self) -> None:
        self._cluster.ask(ReadCluster(""))

    def update(self, moment: Moment) -> None:
        tables = self._tables.value
        if tables and tables.jobs is not self._listed:  # the selection stays on its job
            before = self._listed[self._selected].raw_id if self._selected < len(self._listed) else None
            self._selected = next((at for at, job in enumerate(tables.jobs) if job.raw_id == before), self._selected)
            self._listed = tables.jobs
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
        job = None if selected is None else tables.jobs[selected]
        if job and job.explanation and width < EXPLAINED_IN_THE_TABLE_FROM:
            below = wrap(f"It waits because {job.explanation}.", width, "muted") + below
        elif job and job.cause and job.state == "FAILED":
            below = wrap(f"Its output has: {job.cause}", width, "muted") + below
        if len(below) <= height * 2 // 3:
            return Page(tables.rows, tables.heading, below, selected, highlight=True)
        return Page(tables.rows + below, tables.heading, selected=selected, highlight=True)

    def activate(self, row: int) -> None:
        if self._tables.value is None or self._cluster.error:
            return
        job = self._tables.value.jobs[row]
        if job.state == "RUNNING":
            self.owner.open_job(job.id.removesuffix("+0"))
        elif job.state in ENDED:
            self.do_output()
        else:
            self.owner.warn(f"Job {job.id} is {job.state.lower()}, so there is nothing to watch yet.")

    def _job_in_view(self) -> Job | None:
        row, self.scroll.follows_selection = self.selected, True
        if row is None or self._tables.value is None or self._cluster.error or not self.scroll.shown.shows(row):
            return None
        return self._tables.value.jobs[row]

    def do_output(self) -> None:
        job = self._job_in_view()
        if job and (job.output or job.errors):
            self.owner.show(JobOutputPanel(self.owner, self, job))
        elif job:
            self.owner.warn(f"Job {job.id} has no file of output: it has not run, or is no batch job.")

    def do_holders(self) -> None:
        self.owner.show(HoldersPanel(self.owner, self))

    def do_cancel(self) -> None:
        job, owner = self._job_in_view(), self.owner
        if job and job.state in ENDED:
            owner.warn(f"Job {job.id} has ended already.")
        elif job:
            where = f" on {job.node_list}" if job.nodes else ""
            question = f"Cancel job {job.id}, which is {job.state.lower()}{where}?  {shorten(job.name, 120)}"
            cancel = partial(owner.ask, CancelJob("", job.id), lambda _: owner.tell(f"Cancelled job {job.id}."))
            owner.open_dialog(Confirm(question, cancel))


def _tables(cluster: Cluster, now: float, width: int) -> Tables:
    jobs = (*cluster.jobs, *cluster.ended)
    table = jobs_table(jobs, now, width)
    heading = wrap(cluster.error, width, "warn") if cluster.error else []
    heading.append(table.heading() if jobs else [(" You have no jobs.", "muted")])
    return Tables(jobs, heading, table.lines(), cluster_lines(cluster, width))
