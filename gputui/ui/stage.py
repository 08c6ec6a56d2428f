"""The selection, and the panel that is open on it."""

from gputui.model.process_rows import Listing
from gputui.ui.context import Context
from gputui.ui.cursor import Cursor, Subject
from gputui.ui.nodes import Nodes
from gputui.ui.panels.panel import Panel

SELECT_FIRST = "Select a process first, with ↑ and ↓."


class Stage:
    def __init__(self, context: Context, listing: Listing) -> None:
        self.context = context
        self.cursor = Cursor(listing)
        self.nodes = Nodes(context)
        self.panel: Panel | None = None

    def relist(self, reorder: bool = False) -> None:
        if moment := self.context.feed.moment:
            if self.cursor.host not in (None, moment.frame.host):
                self.cursor = Cursor(self.cursor.listing)
            self.cursor.update(moment.frame, self.context.clock(), reorder)

    def clear(self) -> None:
        self.show(None)
        self.cursor, self.nodes.inside = Cursor(self.cursor.listing), False

    def show(self, panel: Panel | None) -> None:
        if self.panel and self.panel is not panel:
            self.panel.close()
        self.panel = panel
        if panel:
            self.cursor.pin()
            panel.tick()

    def open(self, kind: type[Panel]) -> None:
        about_one = kind.follows_selection and not (kind.opens_over_nodes and self.nodes.shown)
        self.nodes.inside |= self.nodes.shown and about_one
        subject = (self.cursor.subject if about_one else None) or Subject(self.context.feed.host or "")
        if kind.needs_process and not subject.process:
            subject = self._sole_process_on(subject) or subject
        if kind.needs_process and not subject.process:
            self.context.warn(SELECT_FIRST)
        elif self.panel and self._is_open(kind, subject):
            self.show(self.panel.again())
        else:
            self.show(kind(self.context, subject))

    def take_panel_along(self) -> None:
        """To a new selection."""
        kind, subject = type(self.panel), self.cursor.subject
        if (
            issubclass(kind, Panel)
            and kind.follows_selection
            and kind.moves_along
            and subject
            and not self._is_open(kind, subject)
        ):
            self.show(kind(self.context, subject) if subject.process or not kind.needs_process else None)

    def _is_open(self, kind: type[Panel], subject: Subject) -> bool:
        return self.panel is not None and type(self.panel) is kind and self.panel.subject.key == subject.key

    def _sole_process_on(self, card: Subject) -> Subject | None:
        on_card = [at for at, row in enumerate(self.cursor.rows) if row.use and row.use.gpu == card.gpu]
        if len(on_card) == 1:
            self.cursor.select(len(self.cursor.units) + on_card[0], self.context.clock())
        return self.cursor.subject
