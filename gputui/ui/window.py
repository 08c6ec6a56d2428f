"""The part of a list that is in view."""

from typing import NamedTuple


class Window(NamedTuple):
    top: int = 0
    stop: int = 0

    def moved(self, count: int, height: int, selected: int) -> "Window":
        """Only as far as it takes to keep the selection in view."""
        top = min(max(self.top, selected - height + 1), selected) if 0 <= selected < count else self.top
        top = max(min(top, count - height), 0)
        return Window(top, min(top + max(height, 0), count))
