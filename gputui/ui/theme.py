"""Gives Textual's own widgets the user's theme."""

from rich.segment import Segment
from rich.style import Style
from textual.color import Color
from textual.filter import LineFilter

from gputui.config.themes import ROLES
from gputui.ui.colors import Appearance, nearest
from gputui.views.glyphs import to_ascii

CSS = """
Screen {
    background: $gputui-background;
    overflow: hidden hidden;
    layers: blocks overlays;
    scrollbar-color: $gputui-muted;
    scrollbar-color-hover: $gputui-muted;
    scrollbar-color-active: $gputui-accent;
    scrollbar-background: $gputui-bar;
    scrollbar-background-hover: $gputui-bar;
    scrollbar-background-active: $gputui-bar;
}
BlockView { layer: blocks; width: 100%; height: 0; }
ListScrollBar, PromptInput { layer: overlays; position: absolute; display: none; }
ListScrollBar { width: 1; }

Input, Input:focus {
    height: 1;
    border: none;
    padding: 0;
    background: $gputui-bar;
    background-tint: 0%;
    color: $gputui-text;
    pointer: default;
}
Input > .input--cursor { background: $gputui-bar; color: $gputui-text; text-style: reverse; }
Input > .input--selection { background: $gputui-bar; color: $gputui-accent; text-style: reverse; }
Input > .input--placeholder { color: $gputui-muted; text-style: none; }

CommandPalette { background: transparent; align-horizontal: center; layers: default; }
CommandPalette > Vertical {
    width: 80;
    max-width: 100%;
    height: auto;
    margin-top: 1;
    padding: 0 1;
    border-top: solid $gputui-accent;
    border-bottom: solid $gputui-accent;
    background: $gputui-bar;
}
OptionList {
    height: auto;
    max-height: 65vh;
    margin-top: 1;
    border: none;
    padding: 0;
    background: $gputui-bar;
    color: $gputui-text;
    scrollbar-size-vertical: 1;
    scrollbar-color: $gputui-muted;
    scrollbar-background: $gputui-bar;
}
OptionList > .option-list--option-hover { background: $gputui-bar; }
OptionList > .option-list--option-highlighted { color: $gputui-accent; background: $gputui-bar; text-style: reverse; }
"""


def css_variables(appearance: Appearance) -> dict[str, str]:
    colors = {role: appearance.colors.get(role, "default") for role in ROLES}
    return {f"gputui-{role}": color if color.startswith("#") else f"ansi_{color}" for role, color in colors.items()}


class TerminalFilter(LineFilter):
    """Keeps them to ASCII, and to the same choice of 256 colours, where our own lines are."""

    def __init__(self, appearance: Appearance) -> None:
        super().__init__()
        self._appearance = appearance

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [Segment(self._text(text), self._style(style), control) for text, style, control in segments]

    def _text(self, text: str) -> str:
        return to_ascii(text) if self._appearance.ascii_only else text

    def _style(self, style: Style | None) -> Style | None:
        if style is None:
            return None
        system = self._appearance.system
        ink, paper = (nearest(color, system) if color else None for color in (style.color, style.bgcolor))
        return style + Style.from_color(ink, paper)
