"""The keys that move in, order and narrow the rows, or signal the selected one."""

from collections.abc import Callable

from gputui.model.process_rows import SORT_COLUMNS
from gputui.model.requests import SignalName
from gputui.ui.dialogs import Prompt
from gputui.ui.panels.panel import FAR
from gputui.ui.signals import offer_signal
from gputui.ui.stage import SELECT_FIRST, Stage

PAGE = 10


class RowKeys:
    def __init__(self, stage: Stage, visible_columns: Callable[[], list[str]]) -> None:
        self._stage, self._context = stage, stage.context
        self._listing = stage.cursor.listing
        self._visible_columns = visible_columns

    def do_down(self, step: int = 1) -> None:
        self._stage.cursor.move(step, self._context.clock())

    def do_up(self) -> None:
        self.do_down(-1)

    def do_page_up(self) -> None:
        self.do_down(-PAGE)

    def do_page_down(self) -> None:
        self.do_down(PAGE)

    def do_first(self) -> None:
        self._stage.cursor.select(0, self._context.clock())

    def do_last(self) -> None:
        self._stage.cursor.select(FAR, self._context.clock())

    def do_next(self, step: int = 1) -> None:
        cursor, panel = self._stage.cursor, self._stage.panel
        first = len(cursor.units) if panel and panel.needs_process else 0
        if count := len(cursor.units) + len(cursor.rows) - first:
            cursor.select(first + ((cursor.position or 0) + step - first) % count, self._context.clock())
            self._stage.take_panel_along()

    def do_previous(self) -> None:
        self.do_next(-1)

    def do_filter(self) -> None:
        self._stage.show(None)
        self._context.dialog = Prompt("Filter", self._listing.filter, self.filter)

    def filter(self, text: str) -> None:
        self._listing.filter = text
        self._stage.relist(reorder=True)

    def do_tree(self) -> None:
        self._stage.show(None)
        self._listing.tree = not self._listing.tree
        self._stage.relist(reorder=True)

    def do_sort_next(self, step: int = 1) -> None:
        names = [name for name in SORT_COLUMNS if name in self._visible_columns()] or list(SORT_COLUMNS)
        current = self._listing.sort
        self.sort_by(names[(names.index(current) + step) % len(names) if current in names else 0])

    def do_sort_previous(self) -> None:
        self.do_sort_next(-1)

    def do_reverse(self) -> None:
        self.sort_by(self._listing.sort)

    def sort_by(self, column: str) -> None:
        """The same column again reverses the order."""
        self._listing.sort, self._listing.reverse = column, column == self._listing.sort and not self._listing.reverse
        self._stage.relist(reorder=True)

    def _signal(self, signal: SignalName) -> None:
        subject = self._stage.cursor.subject
        if not self._context.feed.live:
            self._context.warn("This is a recording: there is no process to signal.")
        elif subject and subject.process and not self._stage.nodes.shown:
            self._stage.cursor.pin()
            offer_signal(self._context, subject.host, subject.process, signal)
        else:
            self._context.warn(SELECT_FIRST)

    def do_terminate(self) -> None:
        self._signal("SIGTERM")

    def do_kill(self) -> None:
        self._signal("SIGKILL")

    def do_interrupt(self) -> None:
        self._signal("SIGINT")
