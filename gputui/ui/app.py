"""Joins a Monitor to a terminal."""

import asyncio
import gc
import traceback
from contextlib import ExitStack, suppress

from rich.text import Text
from textual import events
from textual.app import App

from gputui.ui import terminal
from gputui.ui.monitor import Monitor
from gputui.ui.painter import Painter
from gputui.ui.start import ENDING_SIGNALS

SHORTEST_REDRAW_GAP = 0.05


class Screen(App[None], inherit_bindings=False):
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False
    TITLE = "gputui"

    def __init__(self, monitor: Monitor, painter: Painter) -> None:
        super().__init__(driver_class=terminal.Driver, ansi_color=True)
        self._monitor = monitor
        self._painter = painter
        self._resting_until = 0.0
        self._drain_is_due = False
        self._for_good = ExitStack()

    def on_load(self) -> None:
        self._for_good.enter_context(self.batch_update())  # so that Textual paints nothing of its own
        for number in ENDING_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, self._end, 128 + number)
        terminal.on_hang_up(self._monitor.close)

    def on_mount(self) -> None:
        loop = asyncio.get_running_loop()

        def wake() -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(self._drain_soon)

        self._monitor.context.inbox.wake = wake
        self._monitor.context.copy = self.copy_to_clipboard
        self._drain()
        gc.freeze()
        gc.enable()

    def _end(self, status: int) -> None:
        terminal.exit_soon(status)
        self.exit(return_code=status)

    def _drain_soon(self) -> None:
        """Results that come in a burst, as from many hosts, are drawn together."""
        loop = asyncio.get_running_loop()
        if self._drain_is_due:
            return
        if loop.time() >= self._resting_until:
            self._drain()
        else:
            self._drain_is_due = True
            loop.call_at(self._resting_until, self._drain)

    def _drain(self) -> None:
        self._drain_is_due = False
        try:
            if self._monitor.context.inbox.drain():
                self._redraw()
                self._resting_until = asyncio.get_running_loop().time() + SHORTEST_REDRAW_GAP
        except Exception as bug:
            self._handle_exception(bug)

    def _redraw(self) -> None:
        width, height = self.size
        if self._monitor.finished:
            self.exit()
        elif width and height and self._driver and (changes := self._painter.paint(self._monitor.draw(width, height))):
            self._driver.write(changes)

    async def on_event(self, event: events.Event) -> None:
        """Input goes straight to the monitor: there is no focus, and no widget to find."""
        monitor = self._monitor
        if isinstance(event, events.Key):
            typed = event.character if event.is_printable and event.character != " " else None
            monitor.press(typed or event.key)
        elif isinstance(event, events.Paste):
            monitor.paste(event.text)
        elif isinstance(event, events.MouseDown):
            monitor.click(event.x, event.y)
        elif isinstance(event, events.MouseScrollUp | events.MouseScrollDown):
            monitor.wheel(1 if isinstance(event, events.MouseScrollDown) else -1)
        elif not isinstance(event, events.MouseEvent):
            await super().on_event(event)
        if isinstance(event, events.Resize):
            self._painter.forget()
        if isinstance(event, events.InputEvent | events.Paste | events.Resize):
            self._redraw()

    def _fatal_error(self) -> None:
        """Textual's own report prints local variables, which may hold a job's environment."""
        self._exit_renderables.append(Text(traceback.format_exc() + "This is a bug in gputui. No job was harmed."))
        self._close_messages_no_wait()
