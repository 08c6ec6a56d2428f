"""A live flame graph to walk and zoom."""

from functools import partial
from typing import NamedTuple

from gputui.export import profile_files
from gputui.model.history import Moment
from gputui.stacks.tally import Node, flame_tree
from gputui.system import files
from gputui.ui.keys import SCROLLING
from gputui.ui.panels.panel import Owner, Page
from gputui.ui.panels.sampling import Samples, SamplingPanel
from gputui.ui.scrolling import clamp
from gputui.ui.selection import Subject
from gputui.ui.work import Computed
from gputui.views import flame, top
from gputui.views.flame import Box, Path
from gputui.views.spans import Line, plain
from gputui.views.stacks import call_line

NOWHERE: Path = (("", "", -1),)


class Graph(NamedTuple):
    summary: Line
    root: Node | None
    rows: list[list[Box]]
    lines: list[Line]  # with nothing selected


class FlamePanel(SamplingPanel):
    scopes = ("Flame graph", "Top and flame graph", SCROLLING)
    name = "Flame graph"

    def __init__(self, owner: Owner, subject: Subject) -> None:
        super().__init__(owner, subject)
        self._folded = True
        self._selected: Path = ()
        self._zoom: Path = ()
        self._graph = Computed(owner, Graph([], None, [], []))

    def update(self, moment: Moment) -> None:
        options = (self.idle_too, self._folded, self._zoom, self.size.width)
        self._graph.update(_graph, self.samples, self.samples.count, *options)
        if root := self._graph.value.root:
            self._selected = self._selected[: len(flame.find(root, self._selected)) - 1]

    def note(self) -> Line:
        return self._graph.value.summary

    def draw(self, moment: Moment) -> Page:
        _, root, rows, lines = self._graph.value
        status = self.status(has_samples=root is not None)
        if root is None:
            return Page([], status)
        node, depth = flame.find(root, self._selected)[-1], len(self._selected)
        share = f" {100 * node.count / root.count:.1f}%"
        caption = [(share, "util bold"), *call_line(node.call, "  "), (f"  {node.call.source or ''}", "sm")]
        if depth < len(rows):
            lines = [*lines[:depth], _line(rows[depth], self._selected), *lines[depth + 1 :]]
        return Page(lines, [*status, caption], selected=depth)

    def _row(self, depth: int) -> list[Box]:
        rows = self._graph.value.rows
        return rows[depth] if depth < len(rows) else []

    def _select(self, path: Path) -> None:
        self._selected = path
        self.scroll.follows_selection = True

    def click(self, x: int, row: int) -> None:
        box = next((box for box in self._row(row) if box.left <= x - 1 < box.right), None)
        if box and box.path == self._selected:
            self.do_zoom()
        elif box:
            self._select(box.path)

    def move(self, step: int) -> None:
        """Up to the callers, or down the largest callees."""
        path = self._selected[: max(len(self._selected) + step, 0)]
        for _ in range(step):
            callees = [box for box in self._row(len(path) + 1) if box.path[:-1] == path]
            if not callees:
                break
            path = max(callees, key=lambda box: box.node.count).path
        self._select(path)
        self._zoom = self._zoom[: len(path)]

    def do_right(self, step: int = 1) -> None:
        paths = [box.path for box in self._row(len(self._selected))]
        if self._selected in paths:
            self._select(paths[clamp(paths.index(self._selected) + step, 0, len(paths) - 1)])

    def do_left(self) -> None:
        self.do_right(-1)

    def do_zoom(self) -> None:
        self._zoom = self._selected
        self.scroll.follows_selection = True

    def back(self) -> bool:
        zoomed, self._zoom = bool(self._zoom), ()
        return zoomed

    def do_fold(self) -> None:
        self._folded, self._zoom = not self._folded, ()

    def do_save(self) -> None:
        text_for = partial(_file_text, self.samples, plain(self.titled("gputui")))
        self.offer_to_save(
            f"flame-{files.stamp()}.svg", text_for, "End it in .svg, .json for speedscope, or .txt for raw."
        )


def _graph(samples: Samples, _count: int, idle_too: bool, folded: bool, zoom: Path, width: int) -> Graph:
    with samples.tally() as tally:
        root = flame_tree(tally.stacks(idle_too, labelled=True), folded)
        summary = top.summary(tally, idle_too) if tally.seconds else []
    if not root.count:
        return Graph(summary, None, [], [])
    rows = list(flame.rows(root, zoom, max(width - 1, 1)))
    return Graph(summary, root, rows, [_line(boxes, NOWHERE) for boxes in rows])


def _line(boxes: list[Box], selected: Path) -> Line:
    return [(" ", ""), *flame.row_line(boxes, selected)]


def _file_text(samples: Samples, title: str, path: str) -> str:
    with samples.tally() as tally:
        return profile_files.FORMATS[profile_files.format_of(path)](tally, title)
