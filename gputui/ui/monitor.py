"""The owner of the screen's state. Frames, answers and input all change it here, on the screen's thread."""

import math
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple, TypeVar

from gputui.model.events import Event
from gputui.model.frame import STARTING, Frame
from gputui.model.process_rows import Chosen, Listing
from gputui.model.requests import Answer, Request
from gputui.system import background, formats
from gputui.ui.capture_watch import CaptureWatch
from gputui.ui.dialogs import Dialog
from gputui.ui.drawing import Drawing, draw
from gputui.ui.feed import Feed, Update
from gputui.ui.inbox import Inbox
from gputui.ui.job_progress import JobProgress
from gputui.ui.layout import arrange
from gputui.ui.panels.help import HelpPanel
from gputui.ui.panels.history import HistoryPanel
from gputui.ui.panels.jobs import JobsPanel
from gputui.ui.panels.panel import Panel
from gputui.ui.recording import Recording
from gputui.ui.scrolling import Scroll, Size, clamp
from gputui.ui.selection import Selection, Subject
from gputui.ui.stall_watch import StallWatch
from gputui.ui.state import Notice, ScreenState

T = TypeVar("T")

NOTICE_LASTS = 8.0
HELP_SHARES_FROM = 36  # rows from which the help is readable below the cards


class Effect(NamedTuple):
    """Something that only the terminal's side can do."""

    kind: Literal["quit", "suspend", "redraw", "palette", "copy", "bell"]
    text: str = ""


class Options(NamedTuple):
    logdir: str | None = None
    demo: Callable[[], Feed] | None = None
    job_feed: Callable[[str], Feed] | None = None
    opens_on_jobs: bool = False  # if the machine turns out to have no GPU
    stall_after: float | None = None  # with none, stalls are not looked for


class Monitor:
    def __init__(
        self, feed: Feed, listing: Listing, options: Options, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.clock = clock
        self.inbox = Inbox()
        self.effects: deque[Effect] = deque()
        self.drawing = Drawing()  # what the user is looking at
        self._options = options
        self._opens_on_jobs = options.opens_on_jobs
        self.state = ScreenState(
            home=feed,
            feed=feed,
            selection=Selection(listing),
            charts=HistoryPanel(self, Subject("")),
            recording=Recording(self, self.inbox),
            captures=CaptureWatch(self, self._capture_ended),
            has_demo=options.demo is not None,
        )
        self._stalls = self._watch_stalls(feed)
        feed.start(self.inbox, self._arrived)

    def close(self) -> None:
        self.show(None)
        self.state.recording.close()
        for feed in {self.state.home, self.state.feed}:
            feed.source.close()

    def refresh(self) -> Drawing:
        """Lets the panel prepare for its size, draws, and remembers how far each list was scrolled."""
        state, moment = self.state, self.feed.moment
        if state.notice and self.clock() >= state.notice.until:
            state.notice = None
        state.charts.subject = state.selection.subject or state.charts.subject
        layout = arrange(state)
        if moment and layout.panel:
            layout.panel.size = Size(state.size.width, max(layout.panel_height - 1, 1))
            layout.panel.update(moment)
        self.drawing = draw(state, layout)
        for name, block in self.drawing.blocks.items():
            if block.viewport.total and (scroll := self.scroll_of(name)):
                scroll.shown = block.viewport
        return self.drawing

    def resize(self, width: int, height: int) -> None:
        self.state.size = Size(width, height)

    def scroll_of(self, block: str) -> Scroll | None:
        if block == "panel":
            return self.drawing.panel.scroll if self.drawing.panel else None
        selection = self.state.selection
        scrolls = {"nodes": self.state.node_scroll, "gpus": selection.unit_scroll, "processes": selection.row_scroll}
        return scrolls.get(block)

    # What panels may ask of their owner.

    @property
    def feed(self) -> Feed:
        return self.state.feed

    @property
    def captures(self) -> CaptureWatch:
        return self.state.captures

    def run(
        self, call: Callable[[], T], done: Callable[[T], None], failed: Callable[[str], None] | None = None
    ) -> None:
        self.inbox.run(call, done, failed or self.warn)

    def ask(
        self, request: Request[Answer], done: Callable[[Answer], None], failed: Callable[[str], None] | None = None
    ) -> None:
        self.run(partial(self.feed.source.ask, request), done, failed)

    def can_ask(self, kind: type[Request[Any]]) -> bool:
        return self.feed.source.can_answer(kind)

    def tell(self, text: str, style: str = "good") -> None:
        self.state.notice = Notice(text, style, self.clock() + NOTICE_LASTS)

    def warn(self, text: str) -> None:
        self.tell(text, "warn")

    def open_dialog(self, dialog: Dialog) -> None:
        self.state.dialog = dialog

    def logdir_of(self, subject: Subject) -> str | None:
        return self.state.logdirs.get(subject.process_key) or self._options.logdir

    def choose_logdir(self, subject: Subject, folder: str) -> None:
        self.state.logdirs[subject.process_key] = folder

    def show(self, panel: Panel | None) -> None:
        state = self.state
        if state.panel and state.panel is not panel:
            state.panel.close()
        state.panel, state.help = panel, None
        if panel:
            state.selection.pin()
            state.panel_maximized |= panel.opens_maximized
            panel.tick()
        else:
            state.panel_maximized = False

    def open_job(self, job: str) -> None:
        if self._options.job_feed:
            self.tell(f"Opening job {job}…", "text")
            self.run(partial(self._options.job_feed, job), self._visit)

    # The selection, and the panel that is open on it.

    def relist(self, reorder: bool = False) -> None:
        state, moment = self.state, self.feed.moment
        if moment is None:
            return
        if state.selection.host not in (None, moment.frame.host):
            state.selection, state.progress = Selection(state.selection.listing), None
        state.selection.update(moment, self.clock(), reorder)

    def filter_rows(self, text: str) -> None:
        self.state.selection.listing.filter = text
        self.relist(reorder=True)

    def sort_by(self, column: str) -> None:
        """The same column again reverses the order."""
        listing = self.state.selection.listing
        listing.sort, listing.reverse = column, column == listing.sort and not listing.reverse
        listing.mine_first = False
        self.relist(reorder=True)

    def toggle_mine(self) -> None:
        self.show(None)
        listing = self.state.selection.listing
        listing.chosen = Chosen(frozenset()) if listing.chosen == Chosen() else Chosen()
        self.relist(reorder=True)

    def toggle_tree(self) -> None:
        self.show(None)
        self.state.selection.listing.tree = not self.state.selection.listing.tree
        self.relist(reorder=True)

    def select(self, position: int) -> None:
        """Takes the open panel along, if it is of the kind that moves."""
        selection, panel = self.state.selection, self.state.panel
        selection.select(position, self.clock())
        subject = selection.subject
        if not (panel and panel.moves_along and subject) or panel.subject.key == subject.key:
            return
        if panel.needs_process and not subject.process:
            self.show(None)
        else:
            self.show(type(panel)(self, subject))

    def select_node(self, position: int) -> None:
        hosts = list(self.feed.moments)
        self.feed.host = hosts[clamp(position, 0, len(hosts) - 1)]
        self.state.node_scroll.follows_selection = True
        self.relist()

    def enter_node(self) -> None:
        self.show(None)
        self.state.inside_node = True

    def open(self, kind: type[Panel], subject: Subject | None = None) -> None:
        """Without a subject, it is about the whole host."""
        state, panel = self.state, self.state.panel
        subject = subject or Subject(self.feed.host or "")
        if panel and type(panel) is kind and panel.subject.key == subject.key:
            self.show(panel if state.help else panel.again())
        else:
            self.show(kind(self, subject))

    def toggle_help(self) -> None:
        state = self.state
        if state.help:
            state.help = None
            return
        first = state.front_scopes if state.panel or state.shows_nodes else ()
        state.help = HelpPanel(self, (*first, *self.feed.scopes))
        state.help_maximized = state.panel_maximized or state.size.height < HELP_SHARES_FROM

    def toggle_maximized(self) -> None:
        state = self.state
        if state.help:
            state.help_maximized = not state.help_maximized
        elif state.panel or (state.selection.units and not state.shows_nodes):
            state.panel_maximized = not state.panel_maximized

    def back(self) -> None:
        state = self.state
        if state.help:
            state.help = None
        elif state.panel and state.panel.back():
            return
        elif state.panel_maximized and not (state.panel and state.panel.opens_maximized):
            state.panel_maximized = False
        elif state.panel:
            self.show(None)
        elif state.selection.marks:
            state.selection.marks.clear()
        elif state.selection.listing.filter:
            self.filter_rows("")
        elif self.feed.frozen:
            self.toggle_pause()
        elif state.inside_node:
            state.inside_node = False
        elif state.visiting:
            self._go_home()

    # Time, and where the frames come from.

    def toggle_pause(self) -> None:
        self.feed.toggle_pause()
        self.relist()

    def travel(self, direction: int, to_event: bool = False) -> None:
        if told := self.feed.travel(direction, to_event):
            self.tell(told, "text")
        self.relist()

    def toggle_recording(self) -> None:
        if self.state.recording.on:
            self.state.recording.stop()
        else:
            self.state.recording.start(self.logdir_of(self.state.selection.subject or Subject("")))

    def open_demo(self) -> None:
        if self._options.demo and self.state.offers_demo:
            self.run(self._options.demo, self._visit)

    def _visit(self, feed: Feed) -> None:
        self._switch(feed)
        feed.start(self.inbox, self._arrived)
        if feed.source.warning:
            self.warn(feed.source.warning)

    def _go_home(self) -> None:
        from_a_job = self.feed.live and self._options.job_feed
        self._switch(self.state.home)
        if from_a_job:
            self.open(JobsPanel)

    def _switch(self, feed: Feed) -> None:
        state = self.state
        self.show(None)
        state.recording.stop()
        if state.visiting:
            background.start(state.feed.source.close)
        state.feed, state.selection, state.inside_node = feed, Selection(state.selection.listing), False
        # A question about one source's process must not be answered to another.
        state.dialog = state.notice = state.progress = state.captures.current = None
        self._stalls = self._watch_stalls(feed)
        self.relist()

    def _watch_stalls(self, feed: Feed) -> StallWatch | None:
        after = self._options.stall_after
        return StallWatch(feed.source, after, self.inbox, self._stalled) if after and feed.live else None

    def _stalled(self, event: Event) -> None:
        host = f"{event.host}: " if len(self.feed.hosts) > 1 else ""
        self.state.notice = Notice(f"{formats.clock(event.time)} {host}{event.text}.", "bad bold", math.inf)
        self.effects.append(Effect("bell"))

    def _arrived(self, feed: Feed, update: Update) -> None:
        state = self.state
        if feed is not state.feed:
            return
        state.recording.add(update.frames)
        state.captures.tick()
        if self._stalls:
            self._stalls.add(update.frames)
        frame = next((frame for frame in reversed(update.frames) if frame.host == feed.host), None)
        if feed.frozen or frame is None:
            return
        self.relist()
        if self._opens_on_jobs and frame.error != STARTING:
            self._opens_on_jobs = False
            if not frame.gpus:
                self.open(JobsPanel)
        self._follow_progress(frame)
        if state.panel and update.after_seek:
            state.panel.after_seek()
        elif state.panel:
            state.panel.tick()

    def _follow_progress(self, frame: Frame) -> None:
        state, subject = self.state, self.state.selection.subject
        folder = self.logdir_of(subject) if subject else None
        if subject is None or not (folder or (subject.process and frame.owns(subject.process))):
            state.progress = None
            return
        if state.progress is None or state.progress.key != JobProgress.key_of(subject, folder):
            state.progress = JobProgress(self, subject, folder)
        state.progress.tick()

    def _capture_ended(self) -> None:
        if self.state.panel and self.state.panel.shows_captures:
            self.state.panel.tick()
        else:
            self.tell("The capture has ended. Press n to see it.")
