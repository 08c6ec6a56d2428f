"""Questions that take over the footer and the keyboard."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from gputui.ui.keys import latin
from gputui.views.spans import Line, cells, spread, wrap

LONGEST_ENTRY = 4096


class Dialog(Protocol):
    def press(self, key: str) -> bool:
        """Says whether the dialog stays open."""

    def draw(self, width: int) -> list[Line]: ...


@dataclass
class Confirm:
    question: str
    confirmed: Callable[[], None]

    def press(self, key: str) -> bool:
        if latin(key).lower() == "y":
            self.confirmed()
        return False

    def draw(self, width: int) -> list[Line]:
        answers: Line = [(" y", "accent bold"), (" yes  ", ""), ("any other key", "accent bold"), (" no", "")]
        return [*wrap(self.question, width, "warn bold")[:4], answers]


@dataclass
class Prompt:
    label: str
    text: str
    changed: Callable[[str], None] = lambda _: None
    entered: Callable[[str], None] = lambda _: None

    def press(self, key: str) -> bool:
        if key == "enter":
            self.entered(self.text)
        elif key == "escape":
            self.changed("")
        elif key == "backspace":
            self._set(self.text[:-1])
        elif key == "ctrl+u":
            self._set("")
        elif key == "ctrl+w":
            self._set(self.text.rstrip()[: self.text.rstrip().rfind(" ") + 1])
        elif key == "space" or len(key) == 1:
            self.insert(" " if key == "space" else key)
        return key not in ("enter", "escape")

    def insert(self, text: str) -> None:
        self._set(self.text + text)

    def _set(self, text: str) -> None:
        self.text = text[:LONGEST_ENTRY]
        self.changed(self.text)

    def draw(self, width: int) -> list[Line]:
        room = max(width - cells(self.label) - 5, 1)
        visible = self.text[-room:]
        while cells(visible) > room:
            visible = visible[1:]
        hints: Line = [("Enter", "accent bold"), (" done  ", ""), ("Esc", "accent bold"), (" cancel ", "")]
        return [spread([(f" {self.label}: ", "accent bold"), (visible, ""), ("█", "muted")], hints, width)]
