"""Resolves a span's style against a theme."""

from collections.abc import Mapping
from typing import NamedTuple

from gputui.config.themes import COLOR_NAMES
from gputui.views.glyphs import to_ascii
from gputui.views.spans import Line, plain

EFFECTS = {"bold": 1, "underline": 4, "reverse": 7}


class Look(NamedTuple):
    ink: str
    paper: str
    effects: frozenset[str]


def look(style: str, colors: Mapping[str, str]) -> Look:
    """With no colours, as under NO_COLOR, only the effects are left."""
    words = style.split()
    effects = {word for word in words if word in EFFECTS}
    ink = next((word for word in words if word not in EFFECTS and not word.startswith("on_")), "text")
    paper = next((word[3:] for word in words if word.startswith("on_")), "background")
    if paper == "selection" and colors.get(paper, "default") == "default":
        return Look(
            colors.get("text", "default"), colors.get("background", "default"), frozenset({*effects, "reverse"})
        )
    return Look(colors.get(ink, "default"), colors.get(paper, "default"), frozenset(effects))


def printable(line: Line, colors: Mapping[str, str] | None, ascii_only: bool) -> str:
    """For ordinary output, in the terminal's named colours. With None for `colors`, as in a pipe, plain text."""
    while line and not line[-1][0].strip():
        line = line[:-1]
    text = plain(line).rstrip() if colors is None else "".join(_painted(text, style, colors) for text, style in line)
    return to_ascii(text) if ascii_only else text


def _painted(text: str, style: str, colors: Mapping[str, str]) -> str:
    ink, _, effects = look(style, colors)
    codes = sorted(EFFECTS[effect] for effect in effects)
    if ink in COLOR_NAMES[1:]:
        number = COLOR_NAMES.index(ink) - 1
        codes.append(30 + number if number < 8 else 82 + number)
    return f"\x1b[{';'.join(map(str, codes))}m{text}\x1b[0m" if codes and text.strip() else text
