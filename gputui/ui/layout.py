"""Shares the screen's rows between its blocks, and draws the two at its top and bottom. All of it is pure."""

from dataclasses import dataclass

from gputui.model.history import Moment
from gputui.ui.footer import draw_footer
from gputui.ui.panels.panel import Panel
from gputui.ui.state import ScreenState
from gputui.views.charts import LEAST_HEIGHT
from gputui.views.header import header
from gputui.views.spans import Line, crop, styled, wrap

ROOMY = 30  # rows from which blocks are set apart by a blank line
ROOM_FOR_A_PANEL = 18  # rows
LONGEST_NOTICE = 6


@dataclass
class Layout:
    """From the top down. A height takes in the block's heading, and the blank lines below it."""

    top: list[Line]
    bottom: list[Line]
    nodes: int = 0
    gpus: int = 0
    gpu_rows: int = 0
    processes: int = 0
    process_rows: int = 0
    progress: int = 0
    shows_progress: bool = False
    panel_height: int = 0
    panel: Panel | None = None


def arrange(state: ScreenState) -> Layout:
    width, height = state.size
    moment = state.feed.moment
    if state.too_small:
        return Layout(wrap("This terminal is too small.", width, "muted"), [])
    bottom = [_bar(line, width) for line in _bottom_lines(state)[1 - height :]]
    if moment is None:
        waiting = wrap(state.feed.error or "Reading the GPUs…", width, "muted")
        return Layout([_bar([(" gputui", "accent bold")], width), [], *waiting], bottom)

    layout = Layout(_top_lines(state, moment), bottom, panel=state.front_panel)
    room = height - len(layout.top) - len(bottom)
    if _is_maximized(state):
        layout.panel, layout.panel_height = layout.panel or state.charts, room
    elif state.shows_nodes:
        _share_with_nodes(layout, len(state.feed.moments), room)
    elif layout.panel and layout.panel.fills_an_empty_screen and not state.selection.units:
        layout.panel_height = room
    else:
        layout.top += _about_the_cards(state, moment)
        _share_with_rows(layout, state)
    if layout.panel_height < 1:
        layout.panel, layout.panel_height = None, 0
    return layout


def _is_maximized(state: ScreenState) -> bool:
    has_charts = bool(state.selection.units) and not state.shows_nodes
    return state.maximized and (state.front_panel is not None or has_charts)


def _share_with_nodes(layout: Layout, count: int, room: int) -> None:
    if layout.panel:
        layout.nodes = min(max(room * 2 // 5, 3), count + 2)
        layout.panel_height = room - layout.nodes
    else:
        layout.nodes = room


def _share_with_rows(layout: Layout, state: ScreenState) -> None:
    """A notice or a prompt takes its rows from the lowest block, so that the others stay where they are."""
    units, rows = len(state.selection.units), len(state.selection.rows)
    height = state.size.height - 1
    gap = 1 if height >= ROOMY else 0
    if state.progress and not state.feed.frozen and (gap or not layout.panel):
        layout.progress, layout.shows_progress = len(state.progress.lines()), True

    wants_room = layout.panel is not None and layout.panel.wants_room
    if units:
        most = (height - 4) // 2 if layout.panel else height - 9
        if wants_room:
            most = height - len(layout.top) - layout.progress - max(2 * height // 3, ROOM_FOR_A_PANEL) - 3 - 2 * gap
        layout.gpu_rows = min(units, max(most, 1))
        layout.gpus = layout.gpu_rows + 1
    room = height - len(layout.top) - layout.gpus - layout.progress
    if gap or (not layout.panel and room > rows + 1):
        layout.gpus, room = layout.gpus + 1, room - 1

    wanted = max(rows, 1) + 1 + gap
    if wants_room:
        listed = min(wanted, max(room - max(2 * height // 3, ROOM_FOR_A_PANEL), 2 + gap))
    elif layout.panel:
        listed = min(wanted, max(room // 4, 2))
    elif units and room - wanted > LEAST_HEIGHT:
        layout.panel, listed = state.charts, wanted
    else:
        listed = room
    free = room - (len(layout.bottom) - 1)
    listed = max(min(listed, free), 0)
    if layout.panel is state.charts and listed < free:  # covered for a moment, rather than drawn at another size
        free = room
    layout.panel_height = free - listed

    blank = gap if layout.panel and listed > 2 else 0
    layout.processes = min(listed - blank, max(rows, 1) + 1)
    layout.process_rows = max(layout.processes - 1, 0)
    layout.progress += listed - layout.processes


def _top_lines(state: ScreenState, moment: Moment) -> list[Line]:
    feed, (width, height) = state.feed, state.size
    words = feed.badges()
    if state.recording.on:
        words.append("REC")
    badges = [span for word in words for span in ((f" {word} ", "warn bold reverse"), (" ", ""))]
    lines = [_bar(header(moment.frame, width, badges, moment), width)]
    if timeline := feed.timeline(width):
        lines.append(timeline)
    if feed.error:
        lines += wrap(feed.error, width, "warn")[:2]
    elif height > ROOMY:
        lines.append([])
    return lines


def _about_the_cards(state: ScreenState, moment: Moment) -> list[Line]:
    frame, width = moment.frame, state.size.width
    if state.selection.units:
        trouble = frame.error or frame.note
        return wrap(trouble, width, "warn")[:2] if trouble else []
    lines: list[Line] = []
    if frame.uid is not None:
        lines.append([(" No GPU", "warn bold")])
    lines += wrap(frame.error or "", min(width, 110))[:5]
    if state.offers_demo:
        lines.append([(" Press ", ""), ("m", "accent bold"), (" to try gputui on a demo.", "")])
    return lines


def _bottom_lines(state: ScreenState) -> list[Line]:
    width, height = state.size
    if state.dialog:
        lines = state.dialog.draw(width)
        return lines if len(lines) < height else [*lines[: height - 2], lines[-1]]
    notice = wrap(state.notice.text, width, state.notice.style) if state.notice else []
    return [*notice[:LONGEST_NOTICE], draw_footer(state).line]


def _bar(line: Line, width: int) -> Line:
    return styled(crop(line, width, pad=True), "on_bar")
