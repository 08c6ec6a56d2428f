"""A live flame graph to walk and zoom."""

import copy

from gputui.export import profile_files
from gputui.model.history import Moment
from gputui.stacks.tally import flame_tree
from gputui.system import files
from gputui.ui.panels.sampling import SamplingPanel
from gputui.ui.window import Window
from gputui.views import flame
from gputui.views.flame import Box, Path
from gputui.views.spans import Line, plain
from gputui.views.stacks import call_line


class FlamePanel(SamplingPanel):
    scopes = ("Flame graph", "Top and flame graph")
    name = "Flame graph"
    _folded = True
    _selected: Path = ()
    _zoom: Path = ()
    _rows: tuple[list[Box], ...] = ()
    _window = Window()
    _first_row = 0

    def draw(self, moment: Moment, width: int, height: int) -> list[Line]:
        root, lines = flame_tree(self.tally.stacks(self.idle_too, labelled=True), self._folded), self.remarks(width)
        self._rows = tuple(flame.rows(root, self._zoom, max(width - 1, 1)))
        if not root.count:
            return lines
        nodes = flame.find(root, self._selected)
        self._selected, node = self._selected[: len(nodes) - 1], nodes[-1]
        share = f" {100 * node.count / root.count:.1f}%"
        lines.append([(share, "util bold"), *call_line(node.call, "  "), (f"  {node.call.source or ''}", "sm")])
        self._window = self._window.moved(len(self._rows), height - len(lines), len(self._selected))
        self._first_row = self._window.top - len(lines)
        shown = self._rows[self._window.top : self._window.stop]
        return lines + [[(" ", ""), *flame.row_line(boxes, self._selected)] for boxes in shown]

    def _row(self, depth: int) -> list[Box]:
        return self._rows[depth] if 0 <= depth < len(self._rows) else []

    def click(self, x: int, y: int) -> None:
        for box in self._row(self._first_row + y):
            if box.left <= x - 1 < box.right:
                self._zoom = box.path if box.path == self._selected else self._zoom
                self._selected = box.path

    def do_up(self) -> None:
        self._selected = self._selected[:-1]
        self._zoom = self._zoom[: len(self._selected)]

    def do_down(self) -> None:
        callees = [box for box in self._row(len(self._selected) + 1) if box.path[:-1] == self._selected]
        if callees:
            self._selected = max(callees, key=lambda box: box.node.count).path

    def do_right(self, step: int = 1) -> None:
        paths = [box.path for box in self._row(len(self._selected))]
        if self._selected in paths:
            self._selected = paths[min(max(paths.index(self._selected) + step, 0), len(paths) - 1)]

    def do_left(self) -> None:
        self.do_right(-1)

    def do_zoom(self) -> None:
        self._zoom = self._selected

    def back(self) -> bool:
        zoomed, self._zoom = bool(self._zoom), ()
        return zoomed

    def do_fold(self) -> None:
        self._folded, self._zoom = not self._folded, ()

    def do_save(self) -> None:
        tally, title = copy.deepcopy(self.tally), plain(self.titled("gputui"))
        self.context.offer_to_save(
            f"flame-{files.stamp()}.svg",
            lambda path: profile_files.FORMATS[profile_files.format_of(path)](tally, title),
            "Save as (.svg, .json for speedscope, .txt for raw)",
        )
