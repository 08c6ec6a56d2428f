"""The one widget. It is given finished lines, and sends the terminal only the cells that changed."""

from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from gputui.render.spans import Line, cells
from gputui.ui.ink import Ink


class Canvas(Widget):
    ALLOW_SELECT = False
    DEFAULT_CSS = "Canvas { width: 100%; height: 100%; }"

    def __init__(self, ink: Ink) -> None:
        super().__init__()
        self.auto_links = False
        self._ink = ink
        self._lines: list[Line] = []
        self._strips: list[Strip] = []

    def show(self, lines: list[Line], width: int) -> None:
        if len(lines) != len(self._lines) or self._strips[0].cell_length != width:
            self._strips = [Strip(self._ink.segments(line), width) for line in lines]
            self.refresh()
        else:
            regions = []
            for y, (old, new) in enumerate(zip(self._lines, lines, strict=True)):
                if old != new:
                    self._strips[y] = Strip(self._ink.segments(new), width)
                    left = _shared_cells(old, new)
                    right = min(_shared_cells(old[::-1], new[::-1], from_end=True), width - left)
                    regions.append(Region(left, y, width - left - right, 1))
            if regions:
                self.refresh(*regions)
        self._lines = lines

    def render_lines(self, crop: Region) -> list[Strip]:
        # Widget's own version adds borders, padding and filters, which cost more than all the rest.
        blank = Strip.blank(crop.right, self._ink.style(""))
        rows = (self._strips[y] if y < len(self._strips) else blank for y in crop.line_range)
        return [strip.crop_extend(crop.x, crop.right, self._ink.style("")) for strip in rows]


def _shared_cells(old: Line, new: Line, from_end: bool = False) -> int:
    shared = 0
    for before, after in zip(old, new, strict=False):
        if before != after:
            if before[1] == after[1]:
                trim = str.rstrip if from_end else str.lstrip
                shared += min(len(text) - len(trim(text, " ")) for text, _ in (before, after))
            break
        shared += cells(before[0])
    return shared
