"""Turns lines into what the terminal needs to show them: the spans that changed, in a theme's colours."""

import math
from collections.abc import Mapping
from functools import cache, partial

from rich.color import Color, ColorSystem
from rich.color_triplet import ColorTriplet

from gputui.views.glyphs import to_ascii
from gputui.views.palette import EFFECTS, look
from gputui.views.spans import Line, cells

Placed = tuple[int, str, str]  # a span, after the column in which it starts


@cache
def _fixed_colors() -> dict[ColorTriplet, Color]:
    """Of the 256, the first 16 are the user's to change."""
    return {color.get_truecolor(): color for color in map(Color.from_ansi, range(16, 256))}


@cache
def _nearest(name: str, system: ColorSystem) -> Color:
    """ssh seldom passes COLORTERM on, so 256 colours are common. Rich's own choice among them tints the greys."""
    color = Color.parse(name)
    if system != ColorSystem.EIGHT_BIT or (wanted := color.triplet) is None:
        return color.downgrade(system)
    return _fixed_colors()[min(_fixed_colors(), key=partial(math.dist, wanted))]


class Painter:
    def __init__(self, colors: Mapping[str, str], system: ColorSystem, ascii_only: bool) -> None:
        self._colors, self._system, self._ascii_only = colors, system, ascii_only
        self._shown: dict[int, tuple[Line, set[Placed]]] = {}
        self._switch = cache(self._codes_between)

    def forget(self) -> None:
        """For a terminal that may have lost what it showed."""
        self._shown.clear()

    def paint(self, lines: list[Line]) -> str:
        """The lines fill the terminal, and are safe to show."""
        pieces: list[str] = []
        pen: str | None = None
        for y, line in enumerate(lines):
            old, there = self._shown.get(y, (None, set()))
            if line == old:
                continue
            placed, x, cursor = set(), 0, None
            for text, style in line:
                span, start, x = (x, text, style), x, x + cells(text)
                placed.add(span)
                if text and span not in there:
                    if cursor != start:
                        pieces.append(f"\x1b[{y + 1};{start + 1}H")
                    pieces += self._switch(pen, style), text
                    cursor, pen = x, style
            self._shown[y] = (line, placed)
        painted = "".join(pieces) + "\x1b[0m" * bool(pieces)
        return to_ascii(painted) if self._ascii_only else painted

    def _codes_between(self, before: str | None, after: str) -> str:
        old, new = None if before is None else look(before, self._colors), look(after, self._colors)
        codes: list[object] = []
        if old is None or old.effects - new.effects:
            old, codes = None, [0]
        codes += sorted(EFFECTS[effect] for effect in new.effects if old is None or effect not in old.effects)
        for is_ink, was, color in ((True, old and old.ink, new.ink), (False, old and old.paper, new.paper)):
            if color != (was or "default"):
                codes += _nearest(color, self._system).get_ansi_codes(foreground=is_ink)
        return f"\x1b[{';'.join(map(str, codes))}m" if codes else ""
