"""Wires the screen together: frames come in, keys go to whatever owns them, and lines come out."""

import time
from collections.abc import Callable, Sequence
from functools import partial

from gputui.model.frame import STARTING, Frame
from gputui.model.process_rows import SORT_COLUMNS, Listing
from gputui.ui import keys
from gputui.ui.context import Context
from gputui.ui.dialogs import Prompt
from gputui.ui.feed import Feed
from gputui.ui.job_progress import JobProgress
from gputui.ui.layout import Layout
from gputui.ui.panels.captures import CapturesPanel
from gputui.ui.panels.details import DetailsPanel
from gputui.ui.panels.environment import EnvironmentPanel
from gputui.ui.panels.flame import FlamePanel
from gputui.ui.panels.help import HelpPanel
from gputui.ui.panels.jobs import JobsPanel
from gputui.ui.panels.panel import Panel
from gputui.ui.panels.scalars import ScalarsPanel
from gputui.ui.panels.stack import RanksPanel, StackPanel
from gputui.ui.panels.top import TopPanel
from gputui.ui.panels.why import WhyPanel
from gputui.ui.recording import Recording
from gputui.ui.row_keys import RowKeys
from gputui.ui.stage import Stage
from gputui.views.spans import Line

# By their actions in the key table.
PANELS: dict[str, type[Panel]] = {
    "why": WhyPanel,
    "dump": StackPanel,
    "dump_all": RanksPanel,
    "top": TopPanel,
    "flame": FlamePanel,
    "nsys": CapturesPanel,
    "scalars": ScalarsPanel,
    "details": DetailsPanel,
    "environment": EnvironmentPanel,
    "jobs": JobsPanel,
    "help": HelpPanel,
}

# These act on the selected row, or move the selection.
ON_A_ROW = {"dump", "top", "flame", "nsys", "scalars", "details", "environment", "terminate", "kill", "interrupt"}
MOVES = {"up", "down", "page_up", "page_down", "first", "last"}


class Monitor:
    def __init__(
        self,
        feed: Feed,
        listing: Listing,
        demo: Callable[[], Feed] | None = None,
        job_feed: Callable[[str], Feed] | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.context = Context(feed, clock)
        self.stage = Stage(self.context, listing)
        self.context.show, self.context.open_job = self.stage.show, self._open_job
        self.opens_on_jobs = False  # if the machine turns out to have no GPU
        self.finished = False
        self._home, self._demo, self._job_feed = feed, demo, job_feed
        self._recording = Recording(self.context)
        self._progress = JobProgress(self.context)
        self._layout = Layout(self.stage, self._recording, self._progress)
        self._rows = RowKeys(self.stage, lambda: self._layout.sortable)
        feed.start(self.context.inbox, self._arrived)

    def close(self) -> None:
        self.stage.show(None)
        self._recording.close()
        for feed in {self._home, self.context.feed}:
            feed.source.close()

    def draw(self, width: int, height: int) -> list[Line]:
        return self._layout.draw(self._offers_demo, self.context.feed is not self._home, width, height)

    def press(self, name: str) -> None:
        context, stage = self.context, self.stage
        context.notice = None
        if context.dialog and name != "ctrl+c":
            dialog, context.dialog = context.dialog, None
            if dialog.press(name):
                context.dialog = dialog
            return
        front = stage.panel or (stage.nodes if stage.nodes.shown else self._layout.charts)
        owners = ((front, front.scopes), (context.feed, context.feed.scopes))
        owner, key = next(((owner, key) for owner, scopes in owners if (key := keys.bound(scopes, name))), (None, None))
        if key:
            getattr(owner, "do_" + key.action)(*[name] * key.takes_name)
        elif key := keys.bound((keys.EVERYWHERE,), name):
            self._act(key.action)
        if front is stage.nodes:
            stage.relist()

    def _act(self, action: str) -> None:
        stage, position = self.stage, self.stage.cursor.position
        hidden = position is not None and not self._layout.shows_row(position)
        if action in MOVES and (stage.panel or stage.nodes.shown):
            return
        on_a_row = action in ON_A_ROW or (action == "why" and not stage.nodes.shown)
        if on_a_row and isinstance(stage.panel, JobsPanel):
            self.context.warn("That key is for a process. Enter opens the job, and Esc closes this list.")
        elif on_a_row and stage.nodes.shown:
            stage.show(None)
            stage.nodes.inside = True
            self.context.warn("Select a process on this node, and press the key again.")
        elif on_a_row and hidden:
            self.context.warn("The selected row is out of view.")
        elif action in PANELS:
            self.stage.open(PANELS[action])
        else:
            (getattr(self._rows, "do_" + action, None) or getattr(self, "do_" + action))()

    def paste(self, text: str) -> None:
        """Pasted text is never taken for keys."""
        if isinstance(self.context.dialog, Prompt):
            self.context.dialog.insert(" ".join(text.splitlines()))

    def click(self, x: int, y: int) -> None:
        stage = self.stage
        match None if self.context.dialog else self._layout.hit(x, y):
            case ("row", int(position)) if position == stage.cursor.position and not stage.panel:
                stage.open(DetailsPanel)
            case ("row", int(position)):
                stage.cursor.select(position, self.context.clock())
                stage.take_panel_along()
            case ("sort", str(column)) if column in SORT_COLUMNS:
                self._rows.sort_by(column)
            case ("nodes", int(row)) if not stage.panel:
                stage.nodes.click(x, row)
                stage.relist()
            case ("seek", float(fraction)):
                self.context.feed.seek(fraction)
            case ("key", str(name)):
                self.press(name)
            case ("panel", int(row)) if stage.panel:
                stage.panel.click(x, row)

    def wheel(self, step: int) -> None:
        if not self.context.dialog:
            self.press("down" if step > 0 else "up")

    def _arrived(self, feed: Feed, frames: Sequence[Frame]) -> None:
        if feed is not self.context.feed:
            return
        self._recording.add(frames)
        self.context.captures.tick()
        frame = next((frame for frame in reversed(frames) if frame.host == feed.host), None)
        if feed.frozen or frame is None:
            return
        self.stage.relist()
        if self.opens_on_jobs and frame.error != STARTING:
            self.opens_on_jobs = False
            if not frame.gpus:
                self.stage.open(JobsPanel)
        subject = self.stage.cursor.subject
        self._progress.tick(subject, bool(subject and subject.process and frame.owns(subject.process)))
        if self.stage.panel:
            self.stage.panel.tick()

    def _switch(self, feed: Feed) -> None:
        self.stage.clear()
        if self._recording.on:
            self._recording.toggle()
        if self.context.feed is not self._home:
            self.context.feed.source.close()
        self.context.feed, self.context.notice, self.context.captures.current = feed, None, None
        self.stage.relist()

    def _visit(self, feed: Feed) -> None:
        self._switch(feed)
        feed.start(self.context.inbox, self._arrived)
        if feed.source.warning:
            self.context.warn(feed.source.warning)

    def _open_job(self, job: str) -> None:
        if self._job_feed:
            self.context.tell(f"Opening job {job}…", "text")
            self.context.inbox.run(partial(self._job_feed, job), self._visit, self.context.warn)

    @property
    def _offers_demo(self) -> bool:
        moment = self.context.feed.moment
        return bool(self._demo and self.context.feed is self._home and moment and not moment.frame.gpus)

    def do_demo(self) -> None:
        if self._demo and self._offers_demo:
            self._visit(self._demo())

    def do_pause(self) -> None:
        self.context.feed.toggle_pause()
        self.stage.relist()

    def do_later(self, direction: int = 1, to_event: bool = False) -> None:
        if told := self.context.feed.travel(direction, to_event):
            self.context.tell(told, "text")
        self.stage.relist()

    def do_earlier(self) -> None:
        self.do_later(-1)

    def do_earlier_event(self) -> None:
        self.do_later(-1, True)

    def do_later_event(self) -> None:
        self.do_later(1, True)

    def do_record(self) -> None:
        self._recording.toggle()

    def do_back(self) -> None:
        stage, feed = self.stage, self.context.feed
        if stage.panel:
            if not stage.panel.back():
                stage.show(None)
        elif stage.cursor.listing.filter:
            self._rows.filter("")
        elif feed.frozen:
            self.do_pause()
        elif stage.nodes.inside:
            stage.nodes.inside = False
        elif feed is not self._home:
            self._switch(self._home)
            if feed.live and self._job_feed:
                stage.open(JobsPanel)

    def do_quit(self) -> None:
        self.finished = True
