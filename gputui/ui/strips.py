"""Turns lines into Textual's strips."""

from functools import cache, partial

from rich.color import Color
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from gputui.ui.colors import Appearance, nearest
from gputui.views.glyphs import to_ascii
from gputui.views.palette import Look, look
from gputui.views.spans import Line

BLANKS = " \u2800"  # the second is a braille cell with no dots


class StripMaker:
    def __init__(self, appearance: Appearance) -> None:
        self._appearance = appearance
        self._look = cache(partial(look, colors=appearance.colors))
        self._style = cache(self._make_style)

    def strip(self, line: Line) -> Strip:
        """Of a cropped line. Each segment costs some 40 bytes of codes, so blanks join the one before them."""
        texts: list[str] = []
        looks: list[Look] = []
        for text, words in line:
            wanted = self._look(words)
            if looks and (not text or _continues(text, wanted, looks[-1])):
                texts[-1] += text
            else:
                texts.append(text)
                looks.append(wanted)
        if self._appearance.ascii_only:
            texts = [to_ascii(text) for text in texts]
        return Strip(Segment(text, self._style(wanted)) for text, wanted in zip(texts, looks, strict=True))

    def _make_style(self, wanted: Look) -> Style:
        bold, underline, reverse = (effect in wanted.effects for effect in ("bold", "underline", "reverse"))
        ink, paper = self._color(wanted.ink), self._color(wanted.paper)
        return Style(color=ink, bgcolor=paper, bold=bold, underline=underline, reverse=reverse)

    def _color(self, name: str) -> Color | None:
        return None if name == "default" else nearest(Color.parse(name), self._appearance.system)


def _continues(text: str, wanted: Look, before: Look) -> bool:
    if wanted == before:
        return True
    return not text.strip(BLANKS) and wanted.paper == before.paper and wanted.effects | before.effects <= {"bold"}
