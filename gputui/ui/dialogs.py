"""Questions that take over the footer and the keyboard."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from gputui.system.text import clean
from gputui.views.spans import Line, cells, fit, wrap

LONGEST_ENTRY = 4096


@dataclass
class Confirm:
    question: str
    confirmed: Callable[[], None] = lambda: None
    listed: Sequence[str] = ()

    def draw(self, width: int) -> list[Line]:
        listed = (line for text in self.listed for line in wrap(text, width, indent="   "))
        return [*wrap(self.question, width, "warn bold"), *listed, _hints(("y", "yes"), ("any other key", "no"))]


@dataclass(eq=False)
class Field:
    label: str  # fields with the same label share a history
    text: str = ""
    changed: Callable[[str], None] | None = None  # for a filter, which acts at each letter
    check: Callable[[str], object] | None = None  # raises ValueError, with what is wrong
    complete: Callable[[str], list[str]] | None = None  # the whole texts that this one could become
    note: str = ""
    original: str = field(init=False)
    _draft: str = field(init=False, default="")
    _steps_back: int = field(init=False, default=0)

    def __post_init__(self) -> None:
        self.text = self.original = clean(self.text)

    def edit(self, text: str) -> None:
        if text != self.text:
            self.text = text
            if self.changed:
                self.changed(text)

    def recall(self, history: list[str], steps_back: int) -> None:
        """Going forward past the newest entry brings back what was being typed."""
        wanted = self._steps_back + steps_back
        if not 0 <= wanted <= len(history):
            return
        if self._steps_back == 0:
            self._draft = self.text
        self._steps_back = wanted
        self.edit(history[-wanted] if wanted else self._draft)


@dataclass
class Form:
    """One field or several. Textual's Input edits the one that has the focus."""

    fields: list[Field]
    entered: Callable[[], None] | None = None
    cancelled: Callable[[], None] | None = None
    focus: int = 0
    message: str = ""

    @property
    def focused(self) -> Field:
        return self.fields[self.focus]

    def edit(self, text: str) -> None:
        if text != self.focused.text:
            self.message = ""
            self.focused.edit(text)

    def move_focus(self, step: int) -> None:
        self.focus, self.message = (self.focus + step) % len(self.fields), ""

    def accept(self) -> bool:
        """Goes to the first field up to here that is wrong, or else to the next. Says whether the form is done."""
        for at, entry in enumerate(self.fields[: self.focus + 1]):
            try:
                if entry.check:
                    entry.check(entry.text.strip())
            except ValueError as error:
                self.focus, self.message = at, f"{entry.label}: {error}"
                return False
        if self.focus + 1 == len(self.fields):
            return True
        self.move_focus(1)
        return False

    def cancel(self) -> None:
        for entry in self.fields:
            entry.edit(entry.original)
        if self.cancelled:
            self.cancelled()

    @property
    def label_width(self) -> int:
        return max(cells(entry.label) for entry in self.fields) + 3

    def draw(self, width: int) -> list[Line]:
        """The fields come last but for the hints."""
        lines: list[Line] = []
        if self.message:
            lines += wrap(self.message, width, "warn")[:2]
        elif self.focused.note:
            lines += wrap(self.focused.note, width, "muted")[:2]
        for entry in self.fields:
            style = "accent bold" if entry is self.focused else "muted"
            lines.append([(fit(f" {entry.label}:", self.label_width), style), (entry.text, "")])
        hints = [("Enter", "done" if self.focus + 1 == len(self.fields) else "next"), ("Esc", "cancel")]
        if self.focused.complete:
            hints.append(("Tab", "complete"))
        hints.append(("↑", "history"))
        if self.focus:
            hints.append(("Shift-Tab", "previous"))
        return [*lines, _hints(*hints)]


Dialog = Confirm | Form


def _hints(*hints: tuple[str, str]) -> Line:
    return [span for key, word in hints for span in ((f" {key}", "accent bold"), (f" {word} ", ""))]
