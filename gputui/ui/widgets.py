"""The widgets that show a Drawing."""

from typing import ClassVar

from textual import events
from textual.binding import Binding
from textual.geometry import Region
from textual.message import Message
from textual.scrollbar import ScrollBar, ScrollBarRender, ScrollTo
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Input

from gputui.system.text import clean
from gputui.ui.dialogs import LONGEST_ENTRY, Field, Form
from gputui.ui.drawing import Block
from gputui.ui.painter import Change
from gputui.ui.scrolling import Size, Viewport
from gputui.ui.strips import StripMaker
from gputui.views.spans import Line, crop


class BlockView(Widget):
    """Finished lines, through the Line API. Whenever Textual repaints, it gets the latest."""

    def __init__(self, name: str, strips: StripMaker) -> None:
        super().__init__(name=name)
        self._strip_maker = strips
        self._lines: list[Line] = []
        self._fitted: list[Line] = []
        self._width = 0

    def take(self, block: Block, width: int) -> list[Change]:
        """Returns the changes that the caller must paint or refresh. Where the block moves, Textual sees to it."""
        before, self._lines = self._lines, block.lines
        if (len(before), self._width) != (len(block.lines), width):
            self._fitted, self._width = [crop(line, width, pad=True) for line in block.lines], width
            self.styles.height = len(block.lines)
            self.refresh()
            return []
        changes = []
        for y, line in enumerate(block.lines):
            if line != before[y]:
                old, self._fitted[y] = self._fitted[y], crop(line, width, pad=True)
                uncovered = width - 1 if block.has_scrollbar and y in block.list_area else width
                changes.append(Change(block.y + y, old, self._fitted[y], uncovered))
        if changes and self.region != Region(0, block.y, width, len(block.lines)):
            self.refresh()
            return []
        return changes

    def refresh_changes(self, changes: list[Change]) -> None:
        if changes:
            self.refresh(*(Region(0, change.y - self.region.y, self._width, 1) for change in changes))

    def render_line(self, y: int) -> Strip:
        return self._strip_maker.strip(self._fitted[y] if y < len(self._fitted) else [])

    def render_lines(self, crop: Region) -> list[Strip]:
        """Goes round Textual's cache, which would not know of what the painter sent."""
        return [self.render_line(y).crop_extend(crop.x, crop.right, None) for y in crop.line_range]


class WholeCells(ScrollBarRender):
    """The glyphs for parts of a cell are missing from some fonts, and from ASCII."""

    VERTICAL_BARS: ClassVar[list[str]] = [" "]


class ListScrollBar(ScrollBar):
    """Lies over the last column of a block's list, which tables and text leave blank."""

    class Moved(Message):
        def __init__(self, block: str, top: int) -> None:
            super().__init__()
            self.block, self.top = block, top

    def __init__(self, block: str) -> None:
        super().__init__(name=block)
        self._block = block
        self._viewport = Viewport()

    def show(self, block: Block, width: int) -> None:
        viewport = self._viewport = block.viewport
        self.display = block.has_scrollbar
        if self.display:
            self.styles.offset = (width - 1, block.y + block.list_area.start)
            self.styles.height = len(block.list_area)
            self.window_virtual_size, self.window_size, self.position = viewport.total, viewport.height, viewport.top

    def on_scroll_to(self, message: ScrollTo) -> None:
        self.post_message(self.Moved(self._block, round(message.y or 0)))

    def on_scroll_up(self) -> None:
        self.post_message(self.Moved(self._block, self._viewport.top - self._viewport.height))

    def on_scroll_down(self) -> None:
        self.post_message(self.Moved(self._block, self._viewport.top + self._viewport.height))


class PromptInput(Input):
    """Lies over the field of a form that has the focus."""

    def __init__(self) -> None:
        super().__init__(max_length=LONGEST_ENTRY, select_on_focus=False)
        self.cursor_blink = False
        self._field: Field | None = None

    def show(self, form: Form | None, size: Size) -> None:
        self.display = form is not None
        if form is None:
            self._field = None
            return
        self.styles.offset = (form.label_width, size.height - 1 - len(form.fields) + form.focus)
        self.styles.width = max(size.width - form.label_width, 1)
        if form.focused is not self._field or form.focused.text != self.value:
            self._field, self.value = form.focused, form.focused.text
            self.cursor_position = len(self.value)
        if self.screen.focused is not self:
            self.screen.set_focus(self, scroll_visible=False)


EDITING_ACTIONS = {binding.key: binding.action for binding in Binding.make_bindings(Input.BINDINGS)}


async def edit(entry: Input, event: events.Key | events.Paste) -> None:
    """At once. Textual's own route lets letters overtake editing keys that reach it in the same packet."""
    if isinstance(event, events.Paste):
        entry.replace(clean(" ".join(event.text.splitlines())), *entry.selection)
    elif event.is_printable and event.character:
        entry.replace(event.character, *entry.selection)
    elif event.key in EDITING_ACTIONS:
        await entry.run_action(EDITING_ACTIONS[event.key])
