"""What all panels have in common."""

from collections.abc import Callable
from typing import Generic

from gputui.model.history import Moment
from gputui.model.requests import Answer, Request
from gputui.ui.context import Context
from gputui.ui.cursor import Subject
from gputui.ui.keys import SCROLLING
from gputui.ui.window import Window
from gputui.views.spans import Line

FAR = 10**9


class Panel:
    scopes: tuple[str, ...] = ()
    needs_process = False
    follows_selection = True
    opens_over_nodes = False  # from the overview it is about all of them
    fills_an_empty_screen = False  # where there is no GPU to keep in view
    moves_along = True  # Tab opens it anew on the next row

    def __init__(self, context: Context, subject: Subject) -> None:
        self.context = context
        self.subject = subject

    def title(self) -> Line:
        raise NotImplementedError

    def note(self) -> Line:
        """Goes at the right of the title's rule. It is asked for after `draw`."""
        return []

    def draw(self, moment: Moment, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def tick(self) -> None:
        """Called on opening, and for each new frame."""

    def click(self, x: int, y: int) -> None:
        """In the panel's own cells."""

    def back(self) -> bool:
        """Says whether Esc had something to undo inside the panel."""
        return False

    def again(self) -> "Panel | None":
        """What to show when the key that opened the panel is pressed once more."""
        return None

    def close(self) -> None: ...

    def titled(self, name: str) -> Line:
        process = self.subject.process
        about = f" · PID {process.pid}" + ("" if process.rank is None else f" · rank {process.rank}") if process else ""
        return [(name, "accent bold"), (about, "")]


class ScrollingPanel(Panel):
    scopes: tuple[str, ...] = (SCROLLING,)
    top = 0
    _height = 1
    _count = 0

    def lines(self, moment: Moment, width: int) -> list[Line]:
        raise NotImplementedError

    def draw(self, moment: Moment, width: int, height: int) -> list[Line]:
        return self.window(self.lines(moment, width), height)

    def window(self, lines: list[Line], height: int) -> list[Line]:
        self._height, self._count = height, len(lines)
        self.top = max(min(self.top, len(lines) - height), 0)
        return lines[self.top : self.top + height]

    def note(self) -> Line:
        above, below = self.top, self._count - self.top - self._height
        words = [f"{arrow} {count} more" for arrow, count in (("↑", above), ("↓", below)) if count > 0]
        return [("  ".join(words), "muted")] if words else []

    def scroll(self, step: int) -> None:
        self.top = max(self.top + step, 0)

    def do_up(self) -> None:
        self.scroll(-1)

    def do_down(self) -> None:
        self.scroll(1)

    def do_page_up(self) -> None:
        self.scroll(-max(self._height - 1, 1))

    def do_page_down(self) -> None:
        self.scroll(max(self._height - 1, 1))

    def do_first(self) -> None:
        self.scroll(-FAR)

    def do_last(self) -> None:
        self.scroll(FAR)


class Query(Generic[Answer]):
    """The latest answer to a request that is asked again and again, but never twice at once."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.answer: Answer | None = None
        self.error: str | None = None
        self.waiting = False

    def ask(self, request: Request[Answer], then: Callable[[Answer], None] = lambda _: None) -> None:
        def done(answer: Answer) -> None:
            self._set(answer, None)
            then(answer)

        if not self.waiting:
            self.waiting = True
            self._context.ask(request, done, lambda error: self._set(None, error))

    def _set(self, answer: Answer | None, error: str | None) -> None:
        self.answer, self.error, self.waiting = answer, error, False


class ListPanel(ScrollingPanel):
    """The keys move a selection, and the view follows it."""

    selected = 0
    _shown = Window()

    def visible(self, count: int, height: int) -> Window:
        self.selected = max(min(self.selected, count - 1), 0)
        self._shown = self._shown.moved(count, height, self.selected)
        self.top, self._height, self._count = self._shown.top, max(height, 0), count
        return self._shown

    def scroll(self, step: int) -> None:
        self.selected = max(min(self.selected + step, self._count - 1), 0)
