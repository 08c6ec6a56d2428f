"""The one widget. It is given finished lines, and sends the terminal only the cells that changed."""

from collections.abc import Mapping
from itertools import groupby

from rich.segment import Segment
from rich.style import Style
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from gputui.render.glyphs import to_ascii
from gputui.render.palette import look
from gputui.render.spans import Line, cells


class Canvas(Widget):
    ALLOW_SELECT = False
    DEFAULT_CSS = "Canvas { width: 100%; height: 100%; }"

    def __init__(self, colors: Mapping[str, str], ascii_only: bool) -> None:
        super().__init__()
        self.auto_links = False
        self._colors = colors
        self._ascii_only = ascii_only
        self._styles: dict[str, Style] = {}
        self._lines: list[Line] = []
        self._strips: list[Strip] = []

    def show(self, lines: list[Line], width: int) -> None:
        if len(lines) != len(self._lines) or self._strips[0].cell_length != width:
            self._strips = [self._strip(line, width) for line in lines]
            self.refresh()
        else:
            regions = []
            for y, (old, new) in enumerate(zip(self._lines, lines, strict=True)):
                if old != new:
                    self._strips[y] = self._strip(new, width)
                    left = _shared_cells(old, new)
                    right = min(_shared_cells(old[::-1], new[::-1], from_end=True), width - left)
                    regions.append(Region(left, y, width - left - right, 1))
            if regions:
                self.refresh(*regions)
        self._lines = lines

    def render_lines(self, crop: Region) -> list[Strip]:
        # Widget's own version adds borders, padding and filters, which cost more than all the rest.
        blank = Strip.blank(crop.right, self._style(""))
        rows = (self._strips[y] if y < len(self._strips) else blank for y in crop.line_range)
        return [strip.crop_extend(crop.x, crop.right, self._style("")) for strip in rows]

    def _strip(self, line: Line, width: int) -> Strip:
        segments = []
        for style, spans in groupby((span for span in line if span[0]), key=lambda span: span[1]):
            text = "".join(text for text, _ in spans)
            segments.append(Segment(to_ascii(text) if self._ascii_only else text, self._style(style)))
        return Strip(segments, width)

    def _style(self, style: str) -> Style:
        if style not in self._styles:
            ink, paper, effects = look(style, self._colors)
            self._styles[style] = Style.parse(" ".join((*effects, ink, "on", paper)))
        return self._styles[style]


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
