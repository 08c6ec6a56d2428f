"""TensorBoard scalars: a grid of tags, or one of them large."""

import math
from dataclasses import replace
from typing import NamedTuple

from gputui.model.history import Moment
from gputui.model.requests import FindLogdirs, ReadScalars, Target
from gputui.model.series import BETWEEN_FOLDERS, Logdirs, Scalars, View
from gputui.ui import paths
from gputui.ui.dialogs import Field, Form
from gputui.ui.keys import SCROLLING
from gputui.ui.panels.panel import Owner, Page, Panel, remarks
from gputui.ui.panels.runs import RunsPanel, Switches
from gputui.ui.scrolling import Size, Viewport, clamp
from gputui.ui.selection import Subject
from gputui.ui.work import Computed, Query
from gputui.views import charts
from gputui.views.spans import Line, wrap

SMOOTHINGS = (0.0, 0.6, 0.9, 0.99)
SMALLEST_CHART = Size(48, 11)
CURSOR_STEPS = 50
LONGEST_FOLDER = 30
NOTHING_FOUND = "The process has no event files, open or in the usual folders. Press o to name a folder."


class Grid(NamedTuple):
    across: int = 1
    down: int = 1


class ScalarsPanel(Panel):
    scopes = ("Scalars", SCROLLING)
    wants_room = True

    def __init__(self, owner: Owner, subject: Subject) -> None:
        super().__init__(owner, subject)
        self._found, self._scalars = Query[Logdirs](owner), Query[Scalars](owner)
        self._view = View(smoothing=SMOOTHINGS[1])
        self._asked: ReadScalars | None = None
        self._selected, self._grid = 0, Grid()
        self._large = self._logarithmic = self._outliers = self._all_runs = False
        self._charts = Computed[list[Line]](owner, [])

    @property
    def _folder(self) -> str | None:
        found = self._found.answer or Logdirs()
        if named := self.owner.logdir_of(self.subject):
            return named
        return found.own if found.own and not self._all_runs else found.nearby

    @property
    def _tags(self) -> tuple[str, ...]:
        return self._scalars.answer.tags if self._scalars.answer else ()

    def tick(self) -> None:
        self._asked = None
        process, found = self.subject.process, self._found.answer
        if self.owner.logdir_of(self.subject) or (found and found.own):
            return
        if process or not self.owner.feed.live:
            self._found.ask(FindLogdirs(self.subject.host, Target.of(process) if process else Target(0, None)))

    def update(self, moment: Moment) -> None:
        """Asks for the tags that fit, and draws them once they are there."""
        folder = self._folder
        if not folder:
            return
        size = Size(self.size.width, self.size.height - len(self._warnings()))
        self._selected = clamp(self._selected, 0, len(self._tags) - 1)
        self._grid = grid = Grid() if self._large else _fit_grid(max(len(self._tags), 1), size)
        page, dots = grid.across * grid.down, 2 * charts.canvas_width(size.width // grid.across)
        self._view = replace(self._view, first_tag=self._selected // page * page, tag_count=page, dots=dots)
        request = ReadScalars(self.subject.host, folder, self._view)
        if request != self._asked:
            self._asked = request
            self._scalars.ask(request)
        if self._scalars.answer and self._tags and self._scalars.request == request:
            self._redraw(self._scalars.answer, moment, size)

    def _redraw(self, answer: Scalars, moment: Moment, size: Size) -> None:
        view, large, grid = self._view, self._large, self._grid
        options = (self._selected, self._logarithmic, self._outliers)

        def draw(*_: object) -> list[Line]:
            from gputui.ui.panels import scalar_pages  # plotext takes 150 ms

            shown = scalar_pages.Charts(answer, view, *options)
            if large:
                return scalar_pages.one_chart(shown, moment, self.subject.gpu, *size)
            return scalar_pages.grid(shown, grid.across, grid.down, *size)

        clock = moment.slot // 2 if large else None  # for the ages in its legend, and the GPU's history
        self._charts.update(draw, answer.series, answer.tags, view, options, large, size, clock)

    def _warnings(self) -> list[Line]:
        texts = self._scalars.answer.warnings if self._scalars.answer else [self._scalars.error or ""]
        return [line for text in texts if text for line in wrap(text, self.size.width, "warn")][:2]

    def title(self) -> Line:
        view, answer, folder = self._view, self._scalars.answer, self._folder or ""
        if BETWEEN_FOLDERS in folder:
            folder = f"{folder.count(BETWEEN_FOLDERS) + 1} folders"
        if len(folder) > LONGEST_FOLDER:
            folder = "…" + folder[1 - LONGEST_FOLDER :]
        notes = remarks(
            f"loading {answer.progress:.0%}" if answer and answer.progress is not None else "",
            f"tags: {view.tag_filter}" if view.tag_filter else "",
            f"runs: {view.run_filter}" if view.run_filter else "",
        )
        line: Line = [("Scalars", "accent bold")]
        if self.subject.process:
            line.append((f" · PID {self.subject.process.pid}", ""))
        return line + remarks(folder, style="") + notes

    def note(self) -> Line:
        if not self._tags:
            return []
        scale = ("log · " if self._logarithmic else "") + ("with outliers · " if self._outliers else "")
        return [(f"{scale}smoothing {self._view.smoothing} · tag {self._selected + 1} of {len(self._tags)}", "muted")]

    def draw(self, moment: Moment) -> Page:
        if not self._folder:
            return Page(self.message(self._why_no_folder()))
        if not self._tags:
            filtered = self._view.tag_filter or self._view.run_filter
            return Page(self.message("Nothing matches." if filtered else "Waiting for scalars…"), self._warnings())
        across, down = self._grid
        rows = math.ceil(len(self._tags) / (across * down)) * down
        return Page(self._charts.value, self._warnings(), viewport=Viewport(self._view.first_tag // across, down, rows))

    def _why_no_folder(self) -> str:
        if not self.subject.process and self.owner.feed.live:
            return "Select a process to see its scalars, or press o to name a folder."
        if self._found.error:
            return self._found.error
        return NOTHING_FOUND if self._found.answer else "Looking…"

    def _select(self, tag: int) -> None:
        self._selected = clamp(tag, 0, len(self._tags) - 1)

    def move(self, step: int) -> None:
        self._select(self._selected + step * self._grid.across)

    def scroll_by(self, step: int) -> None:
        self.move(self._grid.down if step > 0 else -self._grid.down)

    def scroll_to(self, top: int) -> None:
        self._select(top * self._grid.across)

    def do_page_up(self) -> None:
        self.scroll_by(-1)

    def do_page_down(self) -> None:
        self.scroll_by(1)

    def do_left(self) -> None:
        self.do_right(-1)

    def do_right(self, step: int = 1) -> None:
        if not self._large:
            self._select(self._selected + step)
        elif span := self._span():
            self._move_cursor(step, *span)

    def _move_cursor(self, step: int, low: float, high: float) -> None:
        """It starts at the newest point, and pushes a zoomed window along."""
        view = self._view
        least_step = 0 if view.by_time else 1
        cursor = high if view.cursor is None else view.cursor + step * max((high - low) / CURSOR_STEPS, least_step)
        inside = min(max(cursor, low), high)
        if view.window:
            self._view = replace(view, cursor=cursor, window=tuple(edge + cursor - inside for edge in view.window))
        else:
            self._view = replace(view, cursor=inside)

    def _span(self) -> tuple[float, float] | None:
        answer, answered = self._scalars.answer, self._scalars.request
        if not (answer and self._selected < len(answer.tags) and isinstance(answered, ReadScalars)):
            return None
        if answered.view.by_time != self._view.by_time:  # steps must not be taken for times
            return None
        tag = answer.tags[self._selected]
        xs = self._view.window or [
            column.x for series in answer.series if series.tag == tag for column in series.columns
        ]
        return (min(xs), max(xs)) if xs else None

    def do_zoom_in(self) -> None:
        span = self._span()
        if span and span[1] - span[0] > 4:
            middle = span[1] if self._view.cursor is None else self._view.cursor
            self._large, self._view = True, replace(self._view, window=tuple((edge + middle) / 2 for edge in span))

    def do_zoom_out(self) -> None:
        self._view = replace(self._view, window=())

    def do_enlarge(self) -> None:
        self._large, self._view = not self._large, replace(self._view, window=(), cursor=None)

    def do_axis(self) -> None:
        self._view = replace(self._view, by_time=not self._view.by_time, window=(), cursor=None)
        self._large = self._large or self._view.by_time

    def do_logarithmic(self) -> None:
        self._logarithmic = not self._logarithmic

    def do_outliers(self) -> None:
        self._outliers = not self._outliers

    def do_runs(self) -> None:
        def set_off(runs: tuple[str, ...]) -> None:
            self._view = replace(self._view, runs_off=runs)

        if self._asked and self._tags:
            switches = Switches(lambda: self._view.runs_off, set_off)
            self.owner.show(RunsPanel(self.owner, self, self._asked, self._selected, switches))

    def do_smoothing(self) -> None:
        following = (SMOOTHINGS.index(self._view.smoothing) + 1) % len(SMOOTHINGS)
        self._view = replace(self._view, smoothing=SMOOTHINGS[following])

    def do_all_runs(self) -> None:
        self._all_runs = not self._all_runs

    def do_filter(self) -> None:
        view = self._view
        entry = Field("Tags", view.tag_filter, changed=lambda text: self._filter(text, view.run_filter))
        self.owner.open_dialog(Form([entry]))

    def do_filter_runs(self) -> None:
        view = self._view
        entry = Field("Runs", view.run_filter, changed=lambda text: self._filter(view.tag_filter, text))
        self.owner.open_dialog(Form([entry]))

    def _filter(self, tags: str, runs: str) -> None:
        self._view, self._selected = replace(self._view, tag_filter=tags, run_filter=runs), 0

    def do_folder(self, kept: str | None = None) -> None:
        complete = paths.complete_folder if self.owner.feed.on_this_machine else None
        entry = Field("Folder", "" if kept else (self._folder or "").partition(BETWEEN_FOLDERS)[0], complete=complete)

        def choose() -> None:
            self.owner.choose_logdir(self.subject, BETWEEN_FOLDERS.join(filter(None, (kept, entry.text.strip()))))

        self.owner.open_dialog(Form([entry], choose))

    def do_add_folder(self) -> None:
        self.do_folder(self._folder)

    def back(self) -> bool:
        if self._large:
            self.do_enlarge()
            return True
        filtered = bool(self._view.tag_filter or self._view.run_filter)
        if filtered:
            self._filter("", "")
        return filtered


def _fit_grid(count: int, size: Size) -> Grid:
    """Fills the height first, so that charts stay wide."""
    down = clamp((size.height - 1) // SMALLEST_CHART.height, 1, count)
    across = clamp(size.width // SMALLEST_CHART.width, 1, math.ceil(count / down))
    return Grid(across, min(down, math.ceil(count / across)))
