"""Finds a key by the name of what it does.

Textual's own palette searches in the background, so an Enter that follows the name closely runs another command.
"""

from collections.abc import Callable

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Input, OptionList

from gputui.ui import keys, widgets
from gputui.ui.dialogs import LONGEST_ENTRY

LABEL_WIDTH = 11
LIST_ACTIONS = {"up": "cursor_up", "down": "cursor_down", "pageup": "page_up", "pagedown": "page_down"}


class CommandPalette(ModalScreen[None], inherit_bindings=False):
    AUTO_FOCUS = "Input"

    def __init__(self, scopes: tuple[str, ...], press: Callable[[str], None]) -> None:
        super().__init__()
        self._offered = [key for key in keys.reachable(scopes) if key.action not in keys.MOVES | {"palette"}]
        self._found = self._offered
        self._press = press
        self._input = Input(placeholder="Type a command's name", max_length=LONGEST_ENTRY)
        self._input.cursor_blink = False
        self._list = OptionList(*map(_entry, self._found))
        self._list.can_focus = False

    def compose(self) -> ComposeResult:
        yield Vertical(self._input, self._list)

    async def type(self, event: events.Key | events.Paste) -> None:
        name = event.key if isinstance(event, events.Key) else ""
        if name in ("escape", "ctrl+p"):
            self.dismiss()
        elif name == "enter":
            self._run(self._list.highlighted)
        elif name in LIST_ACTIONS:
            await self._list.run_action(LIST_ACTIONS[name])
        else:
            await widgets.edit(self._input, event)
            self._search(self._input.value)

    def _search(self, query: str) -> None:
        found = matches(self._offered, query)
        if found != self._found:
            self._found = found
            self._list.set_options(map(_entry, found))
            self._list.highlighted = 0 if found else None

    def _run(self, position: int | None) -> None:
        if position is not None and self.is_active:
            self.dismiss()
            self._press(self._found[position].names[0])

    def on_option_list_option_selected(self, message: OptionList.OptionSelected) -> None:
        self._run(message.option_index)

    def on_click(self, event: events.Click) -> None:
        if event.widget is self and self.is_active:
            self.dismiss()


def matches(offered: list[keys.Key], query: str) -> list[keys.Key]:
    """Those with every word of the query. A command's own name counts for more than its description."""
    words = query.casefold().split()

    def has_all(text: str) -> bool:
        return all(word in text.casefold() for word in words)

    found = [key for key in offered if has_all(f"{key.action} {key.hint} {key.help}")]
    return sorted(found, key=lambda key: not has_all(f"{key.action} {key.hint}"))


def _entry(key: keys.Key) -> Text:
    return Text.assemble((keys.key_label(key.names[0]).ljust(LABEL_WIDTH), "bold"), key.help)
