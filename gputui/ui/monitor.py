"""The screen's state, and what each key does to it."""

import time
from collections.abc import Callable, Sequence
from functools import partial

from gputui.model import Frame
from gputui.render.spans import Line
from gputui.requests import SignalName
from gputui.state.process_rows import SORT_COLUMNS, Listing
from gputui.ui import keys
from gputui.ui.context import Context
from gputui.ui.cursor import Cursor, Subject
from gputui.ui.dialogs import Prompt
from gputui.ui.feed import Feed
from gputui.ui.job_progress import JobProgress
from gputui.ui.layout import Layout
from gputui.ui.nodes import Nodes
from gputui.ui.panels.captures import CapturesPanel
from gputui.ui.panels.details import DetailsPanel
from gputui.ui.panels.environment import EnvironmentPanel
from gputui.ui.panels.flame import FlamePanel
from gputui.ui.panels.help import HelpPanel
from gputui.ui.panels.history import HistoryPanel
from gputui.ui.panels.jobs import JobsPanel
from gputui.ui.panels.panel import FAR, Panel
from gputui.ui.panels.scalars import ScalarsPanel
from gputui.ui.panels.stack import RanksPanel, StackPanel
from gputui.ui.panels.top import TopPanel
from gputui.ui.panels.why import WhyPanel
from gputui.ui.recording import Recording
from gputui.ui.signals import offer_signal

PAGE = 10


class Monitor:
    def __init__(
        self,
        feed: Feed,
        listing: Listing,
        demo: Callable[[], Feed] | None = None,
        job_feed: Callable[[str], Feed] | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._home = feed
        self._demo, self._job_feed = demo, job_feed
        self.opens_on_jobs = False  # if the machine turns out to have no GPU
        self.context = Context(self._home, clock)
        self.context.show, self.context.open_job = self.show, self._open_job
        self._nodes = Nodes(self.context)
        self.cursor = Cursor(listing)
        self.panel: Panel | None = None
        self.finished = False
        self._charts = HistoryPanel(self.context, Subject(""))
        self._recording = Recording(self.context)
        self._progress = JobProgress(self.context)
        self._layout = Layout(self.context, self._charts, self._recording, self._progress, self._nodes)
        self._home.start(self.context.inbox, self._arrived)

    def close(self) -> None:
        self.show(None)
        self._recording.close()
        for feed in {self._home, self.context.feed}:
            feed.source.close()

    def draw(self, width: int, height: int) -> list[Line]:
        self._charts.subject = self.cursor.subject or self._charts.subject
        return self._layout.draw(self.cursor, self.panel, self._offers_demo, width, height)

    def press(self, name: str) -> None:
        context = self.context
        context.notice = None
        if context.dialog and name != "ctrl+c":
            dialog, context.dialog = context.dialog, None
            if dialog.press(name):
                context.dialog = dialog
            return
        panel = self.panel or (self._nodes if self._nodes.shown else self._charts)
        for owner, scopes in ((panel, panel.scopes), (context.feed, context.feed.scopes), (self, (keys.EVERYWHERE,))):
            if key := keys.bound(scopes, name):
                getattr(owner, "do_" + key.action)(*[name] * key.takes_name)
                break
        self._follow_host()

    def _follow_host(self) -> None:
        if self.cursor.host not in (None, self.context.feed.host):
            self.cursor = Cursor(self.cursor.listing)
            self._relist()

    def paste(self, text: str) -> None:
        """Pasted text is never taken for keys."""
        if isinstance(self.context.dialog, Prompt):
            self.context.dialog.insert(" ".join(text.splitlines()))

    def click(self, x: int, y: int) -> None:
        if self.context.dialog:
            return
        match self._layout.hit(x, y):
            case ("row", int(position)):
                again = position == self.cursor.position and not self.panel
                self.cursor.select(position, self.context.clock())
                self._reopen(DetailsPanel if again else None)
            case ("sort", str(column)) if column in SORT_COLUMNS:
                self._sort(column, column == self.cursor.listing.sort and not self.cursor.listing.reverse)
            case ("nodes", int(row)) if not self.panel:
                self._nodes.click(x, row)
                self._follow_host()
            case ("seek", float(fraction)):
                self.context.feed.seek(fraction)
            case ("key", str(name)):
                self.press(name)
            case ("panel", int(row)) if self.panel:
                self.panel.click(x, row)

    def wheel(self, step: int) -> None:
        if not self.context.dialog:
            self.press("down" if step > 0 else "up")

    def _arrived(self, feed: Feed, frames: Sequence[Frame]) -> None:
        if feed is not self.context.feed:
            return
        self._recording.add(frames)
        self.context.captures.tick()
        if not feed.frozen and any(frame.host == feed.host for frame in frames):
            self._relist()
            if self.opens_on_jobs and not (frames[-1].error or "").startswith("Waiting"):
                self.opens_on_jobs = False
                self.show(self.panel if frames[-1].gpus else JobsPanel(self.context, Subject("")))
            subject = self.cursor.subject
            self._progress.tick(subject, bool(subject and subject.process and frames[-1].owns(subject.process)))
            if self.panel:
                self.panel.tick()

    def _relist(self, reorder: bool = False) -> None:
        if moment := self.context.feed.moment:
            self.cursor.update(moment.frame, self.context.clock(), reorder)

    def _switch(self, feed: Feed) -> None:
        self.show(None)
        if self._recording.on:
            self._recording.toggle()
        if self.context.feed is not self._home:
            self.context.feed.source.close()
        self.context.feed, self.cursor = feed, Cursor(self.cursor.listing)
        self._nodes.inside = False
        self._relist()

    def _visit(self, feed: Feed) -> None:
        self._switch(feed)
        feed.start(self.context.inbox, self._arrived)
        self.context.notice = None
        if feed.source.warning:
            self.context.warn(feed.source.warning)

    def _open_job(self, job: str) -> None:
        if self._job_feed:
            self.context.tell(f"Opening job {job}…", "text")
            self.context.inbox.run(partial(self._job_feed, job), self._visit, self.context.warn)

    def show(self, panel: Panel | None) -> None:
        if self.panel and self.panel is not panel:
            self.panel.close()
        self.panel = panel
        if panel:
            self.cursor.pin()
            panel.tick()

    def _open(self, kind: type[Panel]) -> None:
        about_one = kind.follows_selection and not (kind.opens_over_nodes and self._nodes.shown)
        self._nodes.inside |= self._nodes.shown and about_one
        subject = self.cursor.subject if about_one else Subject("")
        if not kind.needs_process and self.context.feed.host:
            subject = subject or Subject(self.context.feed.host)
        if subject and kind.needs_process and not subject.process:
            subject = self._enter_card(subject)
        if subject is None or (kind.needs_process and not subject.process):
            self.context.warn("Select a process first, with ↑ and ↓.")
        elif type(self.panel) is kind and _same(self.panel.subject, subject):
            self.show(self.panel.again())
        else:
            self.show(kind(self.context, subject))

    def _enter_card(self, card: Subject) -> Subject | None:
        """Moves from a card to its process, if it has just one."""
        on_card = [at for at, row in enumerate(self.cursor.rows) if row.use and row.use.gpu == card.gpu]
        if len(on_card) == 1:
            self.cursor.select(len(self.cursor.units) + on_card[0], self.context.clock())
        return self.cursor.subject

    def _reopen(self, kind: type[Panel] | None = None) -> None:
        """Takes the open panel along to a new selection."""
        kind, subject = kind or (type(self.panel) if self.panel else None), self.cursor.subject
        if (
            kind
            and kind.follows_selection
            and kind.moves_along
            and subject
            and not (type(self.panel) is kind and _same(self.panel.subject, subject))
        ):
            self.show(kind(self.context, subject) if subject.process or not kind.needs_process else None)

    def _move(self, step: int) -> None:
        self.cursor.move(step, self.context.clock())

    def do_up(self) -> None:
        self._move(-1)

    def do_down(self) -> None:
        self._move(1)

    def do_page_up(self) -> None:
        self._move(-PAGE)

    def do_page_down(self) -> None:
        self._move(PAGE)

    def do_first(self) -> None:
        self.cursor.select(0, self.context.clock())

    def do_last(self) -> None:
        self.cursor.select(FAR, self.context.clock())

    def do_next(self, step: int = 1) -> None:
        cursor = self.cursor
        first = len(cursor.units) if self.panel and self.panel.needs_process else 0
        if count := len(cursor.units) + len(cursor.rows) - first:
            cursor.select(first + ((cursor.position or 0) + step - first) % count, self.context.clock())
            self._reopen()

    def do_previous(self) -> None:
        self.do_next(-1)

    def do_details(self) -> None:
        self._open(DetailsPanel)

    def do_environment(self) -> None:
        self._open(EnvironmentPanel)

    def do_help(self) -> None:
        self._open(HelpPanel)

    def do_scalars(self) -> None:
        self._open(ScalarsPanel)

    def do_nsys(self) -> None:
        self._open(CapturesPanel)

    def do_jobs(self) -> None:
        self._open(JobsPanel)

    def do_why(self) -> None:
        self._open(WhyPanel)

    def do_dump(self) -> None:
        self._open(StackPanel)

    def do_dump_all(self) -> None:
        self._open(RanksPanel)

    def do_top(self) -> None:
        self._open(TopPanel)

    def do_flame(self) -> None:
        self._open(FlamePanel)

    def do_filter(self) -> None:
        self.show(None)
        self.context.dialog = Prompt("Filter", self.cursor.listing.filter, self._filter)

    def _filter(self, text: str) -> None:
        self.cursor.listing.filter = text
        self._relist(reorder=True)

    def do_tree(self) -> None:
        self.show(None)
        self.cursor.listing.tree = not self.cursor.listing.tree
        self._relist(reorder=True)

    def do_sort_next(self, step: int = 1) -> None:
        names = [name for name in SORT_COLUMNS if name in self._layout.sortable] or list(SORT_COLUMNS)
        current = self.cursor.listing.sort
        self._sort(names[(names.index(current) + step) % len(names) if current in names else 0], False)

    def do_sort_previous(self) -> None:
        self.do_sort_next(-1)

    def do_reverse(self) -> None:
        self._sort(self.cursor.listing.sort, not self.cursor.listing.reverse)

    def _sort(self, column: str, reverse: bool) -> None:
        self.cursor.listing.sort, self.cursor.listing.reverse = column, reverse
        self._relist(reorder=True)

    def _signal(self, signal: SignalName) -> None:
        subject = self.cursor.subject
        if not self.context.feed.live:
            self.context.warn("This is a recording: there is no process to signal.")
        elif subject and subject.process and not self._nodes.shown:
            self.cursor.pin()
            offer_signal(self.context, subject.host, subject.process, signal)
        else:
            self.context.warn("Select a process first, with ↑ and ↓.")

    def do_terminate(self) -> None:
        self._signal("SIGTERM")

    def do_kill(self) -> None:
        self._signal("SIGKILL")

    def do_interrupt(self) -> None:
        self._signal("SIGINT")

    def do_pause(self) -> None:
        self.context.feed.toggle_pause()
        self._relist()

    def _travel(self, direction: int, to_event: bool) -> None:
        if told := self.context.feed.travel(direction, to_event):
            self.context.tell(told, "text")
        self._relist()

    def do_earlier(self) -> None:
        self._travel(-1, False)

    def do_later(self) -> None:
        self._travel(1, False)

    def do_earlier_event(self) -> None:
        self._travel(-1, True)

    def do_later_event(self) -> None:
        self._travel(1, True)

    def do_record(self) -> None:
        self._recording.toggle()

    @property
    def _offers_demo(self) -> bool:
        moment = self.context.feed.moment
        return bool(self._demo and self.context.feed is self._home and moment and not moment.frame.gpus)

    def do_demo(self) -> None:
        if self._demo and self._offers_demo:
            self._visit(self._demo())

    def do_back(self) -> None:
        if self.panel:
            if not self.panel.back():
                self.show(None)
        elif self.cursor.listing.filter:
            self._filter("")
        elif self.context.feed.frozen:
            self.do_pause()
        elif self._nodes.inside:
            self._nodes.inside = False
        elif self.context.feed is not self._home:
            left_a_job = self.context.feed.live
            self._switch(self._home)
            self.show(JobsPanel(self.context, Subject("")) if left_a_job else None)

    def do_quit(self) -> None:
        self.finished = True


def _same(first: Subject, second: Subject) -> bool:
    identities = [subject.process and subject.process.identity for subject in (first, second)]
    return first[:3] == second[:3] and identities[0] == identities[1]
