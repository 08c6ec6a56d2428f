"""Gives a click or a turn of the wheel to what is under the pointer."""

from gputui.model.process_rows import SORT_COLUMNS
from gputui.ui import keyboard
from gputui.ui.dialogs import Form
from gputui.ui.footer import draw_footer
from gputui.ui.monitor import Monitor
from gputui.ui.nodes import selected_node
from gputui.ui.panels.details import DetailsPanel

WHEEL_STEP = 3
TIMELINE_Y = 1


def click(monitor: Monitor, x: int, y: int) -> None:
    state, drawing = monitor.state, monitor.drawing
    name = drawing.block_at(y)
    if state.dialog or name is None:
        _click_in_dialog(monitor, y)
        return
    row = drawing.blocks[name].row_at(y)
    match name:
        case "top" if y == TIMELINE_Y and not state.too_small:
            state.feed.click_timeline(x, state.size.width)
        case "nodes" if row is not None:
            _click_node(monitor, x, row)
        case "gpus" if row is not None:
            _click_row(monitor, row)
        case "processes" if row is not None:
            _click_row(monitor, len(state.selection.units) + row)
        case "processes" if drawing.process_table and y == drawing.blocks[name].y:
            column = drawing.process_table.name_at(x)
            if column in SORT_COLUMNS:
                monitor.sort_by(column)
        case "panel" if drawing.panel and row is not None:
            drawing.panel.click(x, row)
        case "bottom" if y == state.size.height - 1:
            key = next((key for cells, key in draw_footer(state).spans if x in cells), None)
            if key:
                keyboard.press(monitor, key)


def wheel(monitor: Monitor, y: int, direction: int) -> None:
    name, panel = monitor.drawing.block_at(y), monitor.drawing.panel
    if name == "panel" and panel:
        panel.scroll_by(direction * WHEEL_STEP)
    elif name and (scroll := monitor.scroll_of(name)):
        scroll.by(direction * min(WHEEL_STEP, scroll.page))


def scroll_to(monitor: Monitor, block: str, top: int) -> None:
    """For a scrollbar."""
    if block == "panel" and monitor.drawing.panel:
        monitor.drawing.panel.scroll_to(top)
    elif scroll := monitor.scroll_of(block):
        scroll.to(top)


def _click_in_dialog(monitor: Monitor, y: int) -> None:
    form = monitor.state.dialog
    if isinstance(form, Form):
        at = y - (monitor.state.size.height - 1 - len(form.fields))
        if 0 <= at < len(form.fields):
            form.move_focus(at - form.focus)


def _click_row(monitor: Monitor, position: int) -> None:
    state = monitor.state
    if position == state.selection.position and not state.front_panel:
        monitor.open(DetailsPanel, state.selection.subject)
        return
    if not state.highlights_selection:
        monitor.show(None)
    monitor.select(position)


def _click_node(monitor: Monitor, x: int, row: int) -> None:
    across = monitor.drawing.nodes_across
    position = row * across + min(x // (monitor.state.size.width // across), across - 1)
    if monitor.state.front_panel or position >= len(monitor.feed.moments):
        return
    if position == selected_node(monitor.feed):
        monitor.enter_node()
    else:
        monitor.select_node(position)
