"""What all panels have in common.

A new panel is a subclass of Panel, a row in keys.py and an entry in keyboard.PANELS. Scrolling, the scrollbar, copying,
the whole screen, the help and the palette come with that.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

from gputui.model.history import Moment
from gputui.model.requests import Request
from gputui.system import files
from gputui.ui import paths
from gputui.ui.capture_watch import CaptureWatch
from gputui.ui.dialogs import Dialog, Field, Form
from gputui.ui.feed import Feed
from gputui.ui.keys import SCROLLING
from gputui.ui.scrolling import FAR, Scroll, Size, Viewport, clamp
from gputui.ui.selection import Subject
from gputui.ui.work import Runner
from gputui.views.spans import Line, as_text, wrap

LONGEST_MESSAGE_LINE = 120


class Owner(Runner, Protocol):
    """What a panel may ask of the Monitor, from anywhere but `title`, `note` and `draw`."""

    clock: Callable[[], float]

    @property
    def feed(self) -> Feed: ...

    @property
    def captures(self) -> CaptureWatch: ...

    def can_ask(self, kind: type[Request[Any]]) -> bool: ...

    def tell(self, text: str, style: str = "good") -> None: ...

    def warn(self, text: str) -> None: ...

    def open_dialog(self, dialog: Dialog) -> None: ...

    def show(self, panel: "Panel | None") -> None: ...

    def filter_rows(self, text: str) -> None: ...

    def open_job(self, job: str) -> None: ...

    def logdir_of(self, subject: Subject) -> str | None: ...

    def choose_logdir(self, subject: Subject, folder: str) -> None: ...


class Page(NamedTuple):
    rows: Sequence[Line]  # these scroll, between the heading and the footing
    heading: Sequence[Line] = ()
    footing: Sequence[Line] = ()
    selected: int | None = None  # the row to keep in view
    highlight: bool = False  # the selected row
    viewport: Viewport | None = None  # from a panel that gives only the rows in view


class Panel:
    scopes: tuple[str, ...] = (SCROLLING,)
    needs_process = False
    moves_along = True  # Tab opens it anew on the next row
    names_subject = True  # in its title
    has_own_selection = False  # which could be taken for the one that K acts on
    opens_over_nodes = False  # from the overview it is about all of them
    opens_maximized = False
    wants_room = False  # the cards and processes give way, all but the selected one
    shows_captures = False  # so the end of one needs no notice
    fills_an_empty_screen = False  # where there is no GPU to keep in view

    def __init__(self, owner: Owner, subject: Subject) -> None:
        self.owner = owner
        self.subject = subject
        self.size = Size(80, 1)  # below the title
        self.scroll = Scroll()

    def tick(self) -> None:
        """Called on opening, and for each new frame."""

    def after_seek(self) -> None:
        """Called in place of `tick` when a replay has jumped."""
        self.tick()

    def update(self, moment: Moment) -> None:
        """Called before each drawing, with `size` set: the place to start what depends on the size or the options."""

    def title(self) -> Line:
        raise NotImplementedError

    def note(self) -> Line:
        """Goes at the right of the title's rule."""
        return []

    def draw(self, moment: Moment) -> Page:
        """Quick and pure. What can be slow is a `Computed` value."""
        raise NotImplementedError

    def exporter(self, moment: Moment) -> Callable[[], str]:
        """A call, to be made in the background, that gives the whole panel as text."""
        page = self.draw(moment)
        return partial(as_text, [self.title(), [], *page.heading, *page.rows, *page.footing])

    def click(self, x: int, row: int) -> None: ...

    def back(self) -> bool:
        """Says whether Esc had something to undo inside the panel."""
        return False

    def again(self) -> "Panel | None":
        """What to show when the key that opened the panel is pressed once more."""
        return None

    def close(self) -> None: ...

    def titled(self, name: str) -> Line:
        line: Line = [(name, "accent bold")]
        if process := self.subject.process:
            line.append((f" · PID {process.pid}", ""))
            if process.rank is not None:
                line.append((f" · rank {process.rank}", ""))
        return line

    def message(self, text: str, style: str = "muted") -> list[Line]:
        return wrap(text, min(self.size.width, LONGEST_MESSAGE_LINE), style)

    def offer_to_save(self, name: str, text_for: Callable[[str], str], note: str = "") -> None:
        """`text_for` is given the path, in the background."""
        entry, owner = Field("Save as", name, complete=paths.complete_path, note=note), self.owner

        def save() -> None:
            owner.run(lambda: files.create(entry.text, text_for(entry.text)), lambda path: owner.tell(f"Saved {path}"))

        owner.open_dialog(Form([entry], save))

    def scroll_to(self, top: int) -> None:
        self.scroll.to(top)

    def scroll_by(self, step: int) -> None:
        """For the wheel."""
        self.scroll.by(step)

    def move(self, step: int) -> None:
        """For the keys."""
        self.scroll.by(step)

    def do_up(self) -> None:
        self.move(-1)

    def do_down(self) -> None:
        self.move(1)

    def do_page_up(self) -> None:
        self.move(-self.scroll.page)

    def do_page_down(self) -> None:
        self.move(self.scroll.page)

    def do_first(self) -> None:
        self.move(-FAR)

    def do_last(self) -> None:
        self.move(FAR)


class ListPanel(Panel):
    """The keys move a selection among the page's first rows, and the view follows it."""

    _selected = 0

    def count(self) -> int:
        """Of the rows that can be selected."""
        raise NotImplementedError

    def activate(self, row: int) -> None:
        """For Enter, or a click on the selected row."""

    @property
    def selected(self) -> int | None:
        return min(self._selected, self.count() - 1) if self.count() else None

    def select(self, row: int) -> None:
        self._selected = clamp(row, 0, self.count() - 1)
        self.scroll.follows_selection = True

    def move(self, step: int) -> None:
        before = self.selected or 0
        if step > 0 and before >= self.count() - 1:  # on to what lies below the list
            self.scroll.by(step)
        else:
            self.select(before + step)

    def click(self, x: int, row: int) -> None:
        if row == self.selected:
            self.activate(row)
        elif row < self.count():
            self.select(row)

    def do_open(self) -> None:
        row = self.selected
        if row is not None and self.scroll.shown.shows(row):
            self.activate(row)
        self.scroll.follows_selection = True


def remarks(*texts: str, style: str = "warn") -> Line:
    """For a title: those of the texts that are not empty."""
    return [(f" · {text}", style) for text in texts if text]
