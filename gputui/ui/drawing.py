"""Draws the state as blocks of lines. It changes nothing and asks for nothing."""

from dataclasses import dataclass, field
from typing import Literal, get_args

from gputui.model.history import Moment
from gputui.model.process_rows import ProcessRow
from gputui.ui.layout import Layout
from gputui.ui.nodes import draw_nodes
from gputui.ui.panels.panel import Panel
from gputui.ui.scrolling import Size, Viewport
from gputui.ui.state import ScreenState
from gputui.views.gpus import gpu_table
from gputui.views.processes import no_processes, process_table
from gputui.views.spans import Line, crop, line_cells, rule, spread
from gputui.views.table import Table, highlighted

BlockName = Literal["top", "nodes", "gpus", "processes", "progress", "panel", "bottom"]
BLOCK_NAMES: tuple[BlockName, ...] = get_args(BlockName)


@dataclass
class Block:
    lines: list[Line] = field(default_factory=list)
    viewport: Viewport = field(default=Viewport())
    list_area: range = range(0)  # the lines that show the viewport's rows
    y: int = 0

    @property
    def has_scrollbar(self) -> bool:
        return self.viewport.scrolls and len(self.list_area) > 1

    def row_at(self, y: int) -> int | None:
        """The row of the list that is on the screen's line `y`."""
        if y - self.y not in self.list_area:
            return None
        row = self.viewport.top + y - self.y - self.list_area.start
        return row if self.viewport.shows(row) else None

    def shows(self, row: int | None) -> bool:
        return row is not None and self.viewport.shows(row) and row - self.viewport.top < len(self.list_area)


@dataclass
class Drawing:
    """The blocks fill the screen's height. Their lines are not yet cropped, nor made safe to show."""

    blocks: dict[BlockName, Block] = field(default_factory=lambda: {name: Block() for name in BLOCK_NAMES})
    panel: Panel | None = None
    process_table: Table[ProcessRow] | None = None
    nodes_across: int = 1

    @property
    def lines(self) -> list[Line]:
        return [line for block in self.blocks.values() for line in block.lines]

    def block_at(self, y: int) -> BlockName | None:
        return next((name for name, block in self.blocks.items() if 0 <= y - block.y < len(block.lines)), None)


def draw(state: ScreenState, layout: Layout) -> Drawing:
    drawing, moment, width = Drawing(panel=layout.panel), state.feed.moment, state.size.width
    blocks = drawing.blocks
    blocks["top"], blocks["bottom"] = Block(layout.top), Block(layout.bottom)
    if layout.nodes > 0:
        grid = draw_nodes(state.feed, state.node_scroll, Size(width, layout.nodes), state.highlights_selection)
        blocks["nodes"] = Block(grid.lines, grid.viewport, range(1, len(grid.lines) - 1))
        drawing.nodes_across = grid.across
    if moment and layout.gpu_rows:
        blocks["gpus"] = _gpus(state, moment, layout.gpu_rows)
    if moment and layout.processes:
        blocks["processes"], drawing.process_table = _processes(state, moment, layout.process_rows)
    if state.progress and layout.shows_progress:
        blocks["progress"] = Block(state.progress.lines())
    if moment and layout.panel:
        blocks["panel"] = _panel(layout.panel, moment)
    _stack(blocks, layout, state.size.height)
    return drawing


def _stack(blocks: dict[BlockName, Block], layout: Layout, screen_height: int) -> None:
    """Pads or cuts each block to its height. The panel's block takes what is left, even with no panel in it."""
    heights = (len(layout.top), layout.nodes, layout.gpus, layout.processes, layout.progress, screen_height)
    y, end = 0, screen_height - len(layout.bottom)
    for block, wanted in zip(blocks.values(), heights, strict=False):
        height = max(min(wanted, end - y), 0)
        block.lines = block.lines[:height] + [[] for _ in range(height - len(block.lines))]
        block.list_area = range(block.list_area.start, min(block.list_area.stop, height))
        block.y, y = y, y + height
    blocks["bottom"].y = end


def _gpus(state: ScreenState, moment: Moment, height: int) -> Block:
    selection, width = state.selection, state.size.width
    viewport = selection.unit_scroll.viewport(len(selection.units), height, selection.unit_in_use)
    table = gpu_table(moment.frame, selection.units[viewport.top : viewport.stop], width, moment)
    heading = spread(table.heading(), _position(viewport), width)
    return _list_block(state, heading, table.lines(), viewport, selection.selected_unit)


def _processes(state: ScreenState, moment: Moment, height: int) -> tuple[Block, Table[ProcessRow]]:
    selection, width, listing = state.selection, state.size.width, state.selection.listing
    viewport = selection.row_scroll.viewport(len(selection.rows), height, selection.selected_row)
    table = process_table(moment.frame, selection.rows[viewport.top : viewport.stop], width, moment, selection.marks)
    notes = (
        f"{len(selection.marked)} marked" if selection.marks else "",
        f"only {listing.chosen}" if str(listing.chosen) else "",
        f"filter: {listing.filter}" if listing.filter else "",
    )
    note: Line = [(f"{text} ", "warn") for text in notes if text]
    note += _position(viewport)
    heading = spread(
        crop(table.heading(listing.sort, listing.descending), max(width - line_cells(note) - 1, width // 2)),
        note,
        width,
    )
    block = _list_block(state, heading, table.lines(), viewport, selection.selected_row)
    if not selection.rows:
        empty = "No process is among those chosen. o shows all." if listing.narrows else no_processes(moment.frame)
        empty = "No process matches. Esc clears the filter." if listing.filter else empty
        block.lines.append([(" " + empty, "muted")])
    return block, table


def _list_block(state: ScreenState, heading: Line, rows: list[Line], viewport: Viewport, selected: int | None) -> Block:
    if state.highlights_selection and selected is not None and viewport.shows(selected):
        rows[selected - viewport.top] = highlighted(rows[selected - viewport.top], state.size.width)
    return Block([heading, *rows], viewport, range(1, 1 + len(rows)))


def _position(viewport: Viewport) -> Line:
    if not viewport.scrolls:
        return []
    shown = f"{viewport.top + 1}-{viewport.stop}" if viewport.height > 1 else str(viewport.stop)
    return [(f"{shown} of {viewport.total} ", "muted")]


def _panel(panel: Panel, moment: Moment) -> Block:
    page, (width, height) = panel.draw(moment), panel.size
    room = max(height - len(page.heading) - len(page.footing), 0)
    if page.viewport:
        viewport, rows = page.viewport, list(page.rows[:room])
    else:
        viewport = panel.scroll.viewport(len(page.rows), room, page.selected)
        rows = list(page.rows[viewport.top : viewport.stop])
    if page.highlight and page.selected is not None and viewport.shows(page.selected):
        rows[page.selected - viewport.top] = highlighted(rows[page.selected - viewport.top], width)
    above = [rule(panel.title(), width, panel.note() or _more(viewport)), *page.heading]
    return Block([*above, *rows, *page.footing], viewport, range(len(above), len(above) + len(rows)))


def _more(viewport: Viewport) -> Line:
    hidden = (("↑", viewport.top), ("↓", viewport.total - viewport.stop))
    words = [f"{arrow} {count} more" for arrow, count in hidden if count > 0]
    return [("  ".join(words), "muted")] if words else []
