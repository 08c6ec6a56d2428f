"""The Textual app: it hands input to the Monitor in the order of its coming, and shows what that draws."""

import asyncio
import traceback
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, cast

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.driver import Driver
from textual.filter import LineFilter
from textual.scrollbar import ScrollBar

from gputui.ui import keyboard, keys, mouse, theme, widgets
from gputui.ui.colors import Appearance
from gputui.ui.command_palette import CommandPalette
from gputui.ui.dialogs import Form
from gputui.ui.drawing import BLOCK_NAMES, BlockName
from gputui.ui.driver import can_return_to_a_shell
from gputui.ui.monitor import Effect, Monitor
from gputui.ui.painter import Painter
from gputui.ui.strips import StripMaker
from gputui.ui.widgets import BlockView, ListScrollBar, PromptInput

SHORTEST_REDRAW_GAP = 0.05
LEFT_BUTTON = 1
LISTS: tuple[BlockName, ...] = ("nodes", "gpus", "processes", "panel")


class MonitorApp(App[None], inherit_bindings=False):
    TITLE = "gputui"
    CSS = theme.CSS
    ALLOW_SELECT = False
    AUTO_FOCUS = None
    ENABLE_COMMAND_PALETTE = False  # see command_palette.py

    def __init__(self, monitor: Monitor, appearance: Appearance, driver: Callable[..., Driver]) -> None:
        self._appearance = appearance
        self._terminal_filter = theme.TerminalFilter(appearance)

        def make_driver(*arguments: Any, **options: Any) -> Driver:
            self._terminal = driver(*arguments, **options)  # for the painter
            return self._terminal

        super().__init__(driver_class=cast(type[Driver], make_driver), ansi_color=True)
        self.animation_level = "none"
        self._monitor = monitor
        self._painter, strips = Painter(appearance), StripMaker(appearance)
        self._blocks = {name: BlockView(name, strips) for name in BLOCK_NAMES}
        self._scrollbars = {name: ListScrollBar(name) for name in LISTS}
        self._palette_opening: Awaitable[None] | None = None
        self._resting_until = 0.0
        self._drain_is_due = False
        ScrollBar.renderer = widgets.WholeCells

    def get_theme_variable_defaults(self) -> dict[str, str]:
        return theme.css_variables(self._appearance)

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [self._terminal_filter]

    def compose(self) -> ComposeResult:
        self._prompt = PromptInput()
        yield from (*self._blocks.values(), *self._scrollbars.values(), self._prompt)

    def on_mount(self) -> None:
        asyncio.get_running_loop().add_reader(self._monitor.inbox, self._drain_soon)
        self._monitor.inbox.drain()
        self._show()

    def on_unmount(self) -> None:
        asyncio.get_running_loop().remove_reader(self._monitor.inbox)

    def _drain_soon(self) -> None:
        """Results that come in a burst, as from many hosts, are drawn together."""
        self._monitor.inbox.acknowledge()
        if not self._drain_is_due:
            self._drain_is_due = True
            asyncio.get_running_loop().call_at(self._resting_until, self.call_later, self.drain)

    def drain(self) -> None:
        self._drain_is_due = False
        if self._monitor.inbox.drain():
            self._show(ticking=True)
            # An answer is often followed by a computation on it, which should not have to wait.
            if not self._monitor.inbox.running or len(self._monitor.feed.hosts) > 1:
                self._resting_until = asyncio.get_running_loop().time() + SHORTEST_REDRAW_GAP

    def _show(self, ticking: bool = False) -> None:
        monitor = self._monitor
        monitor.resize(*self.size)
        drawing, size, dialog = monitor.refresh(), monitor.state.size, monitor.state.dialog
        changes = {view: view.take(drawing.blocks[name], size.width) for name, view in self._blocks.items()}
        if ticking and not dialog and len(self.screen_stack) == 1:  # nothing but scrollbars lies over the blocks
            if painted := self._painter.paint([change for found in changes.values() for change in found]):
                self._terminal.write(painted)
        else:
            for view, found in changes.items():
                view.refresh_changes(found)
        for name, scrollbar in self._scrollbars.items():
            scrollbar.show(drawing.blocks[name], size.width)
        self._prompt.show(dialog if isinstance(dialog, Form) and not monitor.state.too_small else None, size)
        while monitor.effects:
            self._carry_out(monitor.effects.popleft())

    def _carry_out(self, effect: Effect) -> None:
        match effect.kind:
            case "quit":
                self.exit()
            case "redraw":
                self.screen.refresh()
            case "bell":
                self.bell()
            case "copy":
                self.copy_to_clipboard(effect.text)
            case "palette":
                self._palette_opening = self.push_screen(CommandPalette(self._monitor.state.scopes, self._press))
            case "suspend" if can_return_to_a_shell():
                self.action_suspend_process()
            case "suspend":
                self._monitor.warn("gputui was not started from a shell that could bring it back.")
                self._show()

    def _press(self, name: str) -> None:
        keyboard.press(self._monitor, name)
        self._show()

    async def on_event(self, event: events.Event) -> None:
        """Widgets have a queue each, so input that went through them could change its order."""
        if not isinstance(event, events.InputEvent | events.Paste) or event.is_forwarded:
            await super().on_event(event)
        elif isinstance(event, events.MouseDown | events.MouseUp) and event.button != LEFT_BUTTON:
            return
        elif isinstance(event, events.Key) and event.key in keyboard.TERMINAL_KEYS:
            self._press(event.key)
        elif isinstance(self.screen, CommandPalette):
            await self._give_to_palette(self.screen, event)
        elif isinstance(event, events.MouseEvent):
            await self._point(event)
        elif isinstance(event, events.Key | events.Paste):
            await self._type(event)

    async def _give_to_palette(self, palette: CommandPalette, event: events.Event) -> None:
        opening, self._palette_opening = self._palette_opening, None
        if opening:
            await opening
        if isinstance(event, events.Key | events.Paste):
            await palette.type(event)
        else:
            await super().on_event(event)

    async def _type(self, event: events.Key | events.Paste) -> None:
        form = self._monitor.state.dialog
        if isinstance(form, Form) and self._prompt.display and not _is_for_the_form(event):
            await widgets.edit(self._prompt, event)
            form.edit(self._prompt.value)
            self._show()
        elif isinstance(event, events.Key):  # pasted text is never taken for keys
            self._press(_key_name(event))

    async def _point(self, event: events.MouseEvent) -> None:
        if isinstance(event, events.MouseScrollUp | events.MouseScrollDown):
            mouse.wheel(self._monitor, event.y, 1 if isinstance(event, events.MouseScrollDown) else -1)
            self._show()
        elif self.mouse_captured or self._is_over_a_control(event):
            await super().on_event(event)
        elif isinstance(event, events.MouseDown):
            mouse.click(self._monitor, event.x, event.y)
            self._show()

    def _is_over_a_control(self, event: events.MouseEvent) -> bool:
        controls = (self._prompt, *self._scrollbars.values())
        return any(control.display and control.region.contains(event.x, event.y) for control in controls)

    def on_list_scroll_bar_moved(self, message: ListScrollBar.Moved) -> None:
        mouse.scroll_to(self._monitor, message.block, message.top)
        self._show()

    def on_resize(self) -> None:
        """It also comes on return from a suspension, when the terminal has lost what it showed."""
        self.call_next(self._show)
        self.screen.refresh()

    def _fatal_error(self) -> None:
        """Textual's own report prints local variables, which may hold a job's environment."""
        self.panic(Text(traceback.format_exc() + "This is a bug in gputui. No job was harmed."))


def _is_for_the_form(event: events.Key | events.Paste) -> bool:
    return isinstance(event, events.Key) and keys.bound((keys.FORM,), event.key) is not None


def _key_name(event: events.Key) -> str:
    """As in the key table: `/`, and not `slash`."""
    if event.is_printable and event.character and event.character != " ":
        return event.character
    return event.key
