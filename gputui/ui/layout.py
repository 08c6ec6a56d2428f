"""Shares the rows of the screen between cards, processes and the panel, and knows what is where."""

from collections.abc import Callable
from itertools import chain, repeat

from gputui.model.history import Moment
from gputui.ui.cursor import Cursor, Subject
from gputui.ui.footer import IN_A_REPLAY, Hint, footer
from gputui.ui.job_progress import JobProgress
from gputui.ui.panels.history import HistoryPanel
from gputui.ui.panels.panel import Panel
from gputui.ui.recording import Recording
from gputui.ui.stage import Stage
from gputui.ui.window import Window
from gputui.views.charts import LEAST_HEIGHT
from gputui.views.gpus import gpu_table
from gputui.views.header import header
from gputui.views.processes import no_processes, process_table
from gputui.views.spans import Line, crop, rule, spread, styled, wrap
from gputui.views.table import highlighted

Hit = tuple[str, int | float | str]

ROOMY = 30  # rows from which blocks are set apart by a blank line
CHARTS_ALWAYS_FROM = 22  # rows below the cards from which charts get a share however many processes there are
SMALLEST = (30, 8)


class Layout:
    def __init__(self, stage: Stage, recording: Recording, progress: JobProgress) -> None:
        self.sortable: list[str] = []
        self.charts = HistoryPanel(stage.context, Subject(""))
        self._stage, self._context, self._nodes = stage, stage.context, stage.nodes
        self._recording, self._progress = recording, progress
        self._gpu_window, self._process_window = Window(), Window()
        self._lines: list[Line] = []
        self._hits: dict[int, Callable[[int], Hit]] = {}
        self._last: list[tuple[Line, Line]] = []  # as drawn, and as fitted
        self._last_width = 0

    def hit(self, x: int, y: int) -> Hit | None:
        return self._hits[y](x) if y in self._hits else None

    def shows_row(self, position: int | None) -> bool:
        return any(hit(0) == ("row", position) for hit in self._hits.values())

    def draw(self, demo: bool, visiting: bool, width: int, height: int) -> list[Line]:
        """`demo` is whether to offer it, and `visiting` whether Esc leads back from a job or the demo."""
        cursor, panel = self._stage.cursor, self._stage.panel
        self.charts.subject = cursor.subject or self.charts.subject
        self._lines, self._hits = [], {}
        moment, charted = self._context.feed.moment, False
        if width < SMALLEST[0] or height < SMALLEST[1]:
            self._lines = wrap("This terminal is too small.", width, "muted")
        elif moment is None:
            self._lines = [
                _bar([(" gputui", "accent bold")], width),
                [],
                *wrap(self._context.feed.error or "Reading the GPUs…", width, "muted"),
            ]
        else:
            charted = self._draw_body(moment, cursor, panel, demo, width, height - 1)
        bottom = self._bottom(
            panel, self.charts if charted else None, self._first_hints(demo, visiting), width, height
        )[-height:]
        body = (self._lines + [[]] * height)[: height - len(bottom)]
        self._hits = {y: hit for y, hit in self._hits.items() if y < len(body) or y == height - 1}
        return self._fitted(body + bottom, width)

    def _fitted(self, lines: list[Line], width: int) -> list[Line]:
        """Most lines are as they were a tick ago."""
        before = self._last if width == self._last_width else []
        self._last = [
            last if last and last[0] == line else (line, crop(line, width, pad=True))
            for line, last in zip(lines, chain(before, repeat(None)), strict=False)
        ]
        self._last_width = width
        return [fitted for _, fitted in self._last]

    def _draw_body(
        self, moment: Moment, cursor: Cursor, panel: Panel | None, demo: bool, width: int, height: int
    ) -> bool:
        """Says whether the charts found room."""
        gap: list[Line] = [[]] * (height >= ROOMY)
        self._lines += [_bar(header(moment.frame, width, self._badges()), width)]
        if timeline := self._context.feed.timeline(width):
            self._hits[len(self._lines)] = lambda x: ("seek", (x - 16) / max(width - 31, 1))
            self._lines.append(timeline)
        self._lines += wrap(self._context.feed.error, width, "warn")[:2] if self._context.feed.error else gap
        if self._nodes.shown or (panel and panel.fills_an_empty_screen and not cursor.units):
            self._draw_without_rows(moment, panel, width, height)
            return False
        if cursor.units:
            trouble = moment.frame.error or moment.frame.note
            self._lines += wrap(trouble, width, "warn")[:2] if trouble else []
            self._draw_gpus(moment, cursor, width, max((height - 4) // 2 if panel else height - 9, 1))
        else:
            self._lines += [[(" No GPU", "warn bold")]] * (moment.frame.uid is not None)
            self._lines += wrap(moment.frame.error or "", min(width, 110))[:5]
            self._lines += [[(" Press ", ""), ("m", "accent bold"), (" to try gputui on a demo.", "")]] * demo
        progress = [line] if (line := self._progress.line()) and (gap or not panel) else []
        self._lines += gap if panel or height - len(self._lines) <= len(cursor.rows) + 1 + len(progress) else [[]]
        height -= len(progress)
        room, wanted = height - len(self._lines), max(len(cursor.rows), 1) + 1 + len(gap)
        if panel:
            listed = min(wanted, max(room // 4, 2))
        elif cursor.units and (room - wanted > LEAST_HEIGHT or room >= CHARTS_ALWAYS_FROM):
            panel, listed = self.charts, min(wanted, room - room // 3)
        else:
            listed = room
        self._draw_processes(moment, cursor, width, listed - (len(gap) if panel and listed > 2 else 0))
        self._lines += progress
        height += len(progress)
        if panel:
            self._lines += [[]] * (height - room + listed - len(self._lines))
            self._draw_panel(moment, panel, width, height - len(self._lines) - 1)
        return panel is self.charts

    def _draw_without_rows(self, moment: Moment, panel: Panel | None, width: int, height: int) -> None:
        if self._nodes.shown:
            room = height - len(self._lines)
            lines = self._nodes.draw(width, max(room * 2 // 5, 3) if panel else room)
            self._hits |= {len(self._lines) + row: _always(("nodes", row)) for row in range(1, len(lines) - 1)}
            self._lines += lines
        if panel:
            self._draw_panel(moment, panel, width, height - len(self._lines) - 1)

    def _badges(self) -> Line:
        feed = self._context.feed
        words = [*feed.badges(), "REC" * self._recording.on]
        return [span for word in words if word for span in ((f" {word} ", "warn bold reverse"), (" ", ""))]

    def _draw_gpus(self, moment: Moment, cursor: Cursor, width: int, most: int) -> None:
        shown = self._gpu_window = self._gpu_window.moved(
            len(cursor.units), most, -1 if cursor.position is None else cursor.position
        )
        table = gpu_table(moment.frame, cursor.units[shown.top : shown.stop], width, moment)
        self._lines.append(spread(table.heading(), _position(shown, len(cursor.units)), width))
        self._add_rows(table.lines(), shown.top, cursor, width)

    def _draw_processes(self, moment: Moment, cursor: Cursor, width: int, height: int) -> None:
        listing, first = cursor.listing, len(cursor.units)
        selected = -1 if cursor.position is None else cursor.position - first
        shown = self._process_window = self._process_window.moved(len(cursor.rows), height - 1, selected)
        table = process_table(moment.frame, cursor.rows[shown.top : shown.stop], width, moment)
        self.sortable = table.names
        self._hits[len(self._lines)] = lambda x: ("sort", table.name_at(x))
        note: Line = [(f"filter: {listing.filter} ", "warn")] if listing.filter else []
        heading = table.heading(listing.sort, listing.descending)
        self._lines.append(spread(heading, note + _position(shown, len(cursor.rows)), width))
        self._add_rows(table.lines(), first + shown.top, cursor, width)
        if not cursor.rows:
            empty = "No process matches. Esc clears the filter." if listing.filter else no_processes(moment.frame)
            self._lines.append([(" " + empty, "muted")])

    def _add_rows(self, lines: list[Line], first: int, cursor: Cursor, width: int) -> None:
        for position, line in enumerate(lines, first):
            self._hits[len(self._lines)] = _always(("row", position))
            self._lines.append(highlighted(line, width) if position == cursor.position else line)

    def _draw_panel(self, moment: Moment, panel: Panel, width: int, height: int) -> None:
        lines = panel.draw(moment, width, max(height, 1))
        self._lines.append(rule(panel.title(), width, panel.note()))
        self._hits |= {len(self._lines) + row: _always(("panel", row)) for row in range(len(lines))}
        self._lines += lines

    def _first_hints(self, demo: bool, visiting: bool) -> list[Hint]:
        feed, nodes = self._context.feed, self._nodes
        way_out = "live" if feed.frozen else "nodes" if nodes.inside else "leave" if visiting else ""
        hints = [("escape", way_out)] * bool(way_out) + [("m", "demo")] * demo + [("enter", "node")] * nodes.shown
        return hints if feed.live else [*hints, *IN_A_REPLAY]

    def _bottom(
        self, panel: Panel | None, charts: Panel | None, lead: list[Hint], width: int, height: int
    ) -> list[Line]:
        context = self._context
        if context.dialog:
            return [_bar(line, width) for line in context.dialog.draw(width)]
        line, edges = footer(panel.scopes if panel else None, charts.scopes if charts else (), tuple(lead), width)
        self._hits[height - 1] = lambda x: ("key", next((name for edge, name in edges if x < edge), ""))
        notice = context.notice
        told = wrap(notice.text, width, notice.style)[:6] if notice and context.clock() < notice.until else []
        return [_bar(line, width) for line in (*told, line)]


def _always(hit: Hit) -> Callable[[int], Hit]:
    return lambda _: hit


def _bar(line: Line, width: int) -> Line:
    return styled(crop(line, width, pad=True), "on_bar")


def _position(shown: Window, count: int) -> Line:
    if not 0 < shown.stop - shown.top < count:
        return []
    return [(f"{shown.stop if shown.stop - shown.top == 1 else f'{shown.top + 1}-{shown.stop}'} of {count} ", "muted")]
