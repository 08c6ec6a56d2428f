"""The overview of many nodes, and its keys."""

from gputui.system import formats
from gputui.ui.context import Context
from gputui.ui.window import Window
from gputui.views.overview import Overview
from gputui.views.spans import Line, crop, side_by_side
from gputui.views.table import highlighted


class Nodes:
    """The selected node is the feed's current host."""

    scopes = ("Nodes",)

    def __init__(self, context: Context) -> None:
        self._context = context
        self._window = Window()
        self._across, self._column_width = 1, 1
        self.inside = False

    @property
    def shown(self) -> bool:
        return not self.inside and len(self._context.feed.moments) > 1

    def draw(self, width: int, height: int) -> list[Line]:
        feed = self._context.feed
        moments, selected = list(feed.moments.values()), list(feed.moments).index(feed.host or "")
        overview = Overview(moments)
        fits = max(width // (overview.name_width + overview.cells_width + 3), 1)
        self._across = across = min(-(-len(moments) // max(height - 2, 1)), fits)
        self._column_width = size = width // across
        self._window = self._window.moved(-(-len(moments) // across), height - 2, selected // across)
        shown = list(enumerate(moments))[self._window.top * across : self._window.stop * across]
        cells = [
            highlighted(line, size) if at == selected else line
            for at, moment in shown
            for line in [overview.line(moment, size)]
        ]
        columns = [[overview.heading(size), *cells[column::across]] for column in range(across)]
        troubled = [moment for moment in (moments[selected], *moments) if overview.remark(moment)[0]]
        count = sum(len(moment.frame.gpus) for moment in moments)
        summary: Line = [
            (
                f" {len(moments)} nodes, {count} GPUs, median utilization {formats.percent(overview.median)}",
                "muted",
            )
        ]
        if troubled and (across > 1 or len(shown) < len(moments)):
            summary += [(f" · {troubled[0].frame.host}: ", "muted"), overview.remark(troubled[0])]
        return [*side_by_side(columns, size), crop(summary, width)]

    def _select(self, position: int) -> None:
        hosts = list(self._context.feed.moments)
        self._context.feed.host = hosts[min(max(position, 0), len(hosts) - 1)]

    def _move(self, step: int) -> None:
        self._select(list(self._context.feed.moments).index(self._context.feed.host or "") + step)

    def click(self, x: int, y: int) -> None:
        before = self._context.feed.host
        self._select((self._window.top + y - 1) * self._across + x // self._column_width)
        self.inside = before == self._context.feed.host

    def do_up(self) -> None:
        self._move(-self._across)

    def do_down(self) -> None:
        self._move(self._across)

    def do_left(self) -> None:
        self._move(-1)

    def do_right(self) -> None:
        self._move(1)

    def do_enter(self) -> None:
        self.inside = True
