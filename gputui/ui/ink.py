"""Turns lines into Rich's segments, in a theme's colours."""

from collections.abc import Mapping
from itertools import groupby

from rich.segment import Segment
from rich.style import Style

from gputui.render.glyphs import to_ascii
from gputui.render.palette import look
from gputui.render.spans import Line


class Ink:
    def __init__(self, colors: Mapping[str, str], ascii_only: bool) -> None:
        self._colors = colors
        self._ascii_only = ascii_only
        self._styles: dict[str, Style] = {}

    def segments(self, line: Line) -> list[Segment]:
        segments = []
        for style, spans in groupby((span for span in line if span[0]), key=lambda span: span[1]):
            text = "".join(text for text, _ in spans)
            segments.append(Segment(to_ascii(text) if self._ascii_only else text, self.style(style)))
        return segments

    def style(self, style: str) -> Style:
        if style not in self._styles:
            ink, paper, effects = look(style, self._colors)
            self._styles[style] = Style.parse(" ".join((*effects, ink, "on", paper)))
        return self._styles[style]
