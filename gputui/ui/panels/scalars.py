"""TensorBoard scalars: a grid of tags, or one of them large."""

from dataclasses import replace

from gputui.model.history import Moment
from gputui.model.requests import FindLogdirs, ReadScalars, Target
from gputui.model.series import Logdirs, Scalars, Series, View
from gputui.system import formats
from gputui.ui.context import Context
from gputui.ui.cursor import Subject
from gputui.ui.dialogs import Prompt
from gputui.ui.panels.panel import Panel, Query
from gputui.views import charts
from gputui.views.spans import Line, joined, side_by_side, wrap

SMOOTHINGS = (0.0, 0.6, 0.9, 0.99)
CELL = (48, 9)  # the least width and height of a chart in the grid
CURSOR_STEPS = 50
NOTHING_FOUND = "The process has no event files, open or in the usual folders. Press o to name a folder."


class ScalarsPanel(Panel):
    scopes = ("Scalars",)

    def __init__(self, context: Context, subject: Subject) -> None:
        super().__init__(context, subject)
        self._found, self._scalars = Query[Logdirs](context), Query[Scalars](context)
        self._view = View(smoothing=SMOOTHINGS[1])
        self._asked: ReadScalars | None = None
        self._selected, self._across = 0, 1
        self._large = self._logarithmic = self._all_runs = False
        self._drawn: tuple[object, list[Line]] = (None, [])

    @property
    def _folder(self) -> str | None:
        found = self._found.answer or Logdirs()
        return self.context.logdir or (not self._all_runs and found.own) or found.nearby

    def title(self) -> Line:
        view, answer = self._view, self._scalars.answer
        notes = [
            f"loading {answer.progress:.0%}" if answer and answer.progress is not None else "",
            *(f"{name}: {text}" for name, text in (("tags", view.tag_filter), ("runs", view.run_filter)) if text),
        ]
        folder = self._folder or ""
        place = "…" + folder[-35:] if len(folder) > 36 else folder
        return [
            ("Scalars", "accent bold"),
            (f" · {place}" * bool(place), ""),
            *((f" · {note}", "warn") for note in notes if note),
        ]

    def note(self) -> Line:
        view, tags = self._view, self._scalars.answer.tags if self._scalars.answer else ()
        notes = ["log" * self._logarithmic, f"smoothing {view.smoothing}", f"tag {self._selected + 1} of {len(tags)}"]
        return [(" · ".join(filter(None, notes)), "muted")] if tags else []

    def tick(self) -> None:
        self._asked = None
        process, found = self.subject.process, self._found.answer
        if not self.context.logdir and not (found and found.own) and (process or not self.context.feed.live):
            self._found.ask(FindLogdirs(self.subject.host, Target.of(process) if process else Target(0, None)))

    def _ask(self, folder: str) -> None:
        request = ReadScalars(self.subject.host, folder, self._view)
        if request != self._asked and not self._scalars.waiting:
            self._asked = request
            self._scalars.ask(request)

    def draw(self, moment: Moment, width: int, height: int) -> list[Line]:
        if not (folder := self._folder):
            if not self.subject.process and self.context.feed.live:
                return wrap("Select a process to see its scalars, or press o to name a folder.", width, "muted")
            return wrap(self._found.error or (NOTHING_FOUND if self._found.answer else "Looking…"), width, "muted")
        answer = self._scalars.answer or Scalars(folder)
        lines = [
            line for text in (self._scalars.error, *answer.warnings) if text for line in wrap(text, width, "warn")
        ][:2]
        height -= len(lines)
        self._selected = max(min(self._selected, len(answer.tags) - 1), 0)
        count = max(len(answer.tags), 1)
        down = 1 if self._large else max(min((height - 1) // CELL[1], count), 1)
        self._across = 1 if self._large else max(min(width // CELL[0], -(-count // down)), 1)
        down, page = min(down, -(-count // self._across)), down * self._across
        dots = 2 * charts.canvas_width(width // self._across)
        self._view = replace(self._view, first_tag=self._selected // page * page, tag_count=page, dots=dots)
        self._ask(folder)
        if not answer.tags:
            filtered = self._view.tag_filter or self._view.run_filter
            return [*lines, [(" Nothing matches." if filtered else " Waiting for scalars…", "muted")]]
        view = (self._view, self._selected, self._large, self._logarithmic, width, height)
        key = (answer.series, answer.tags, view, moment.slot // 2 if self._large else 0)
        if key != self._drawn[0]:
            self._drawn = (
                key,
                self._one(answer, moment, width, height) if self._large else self._grid(answer, down, width, height),
            )
        return lines + self._drawn[1]

    def _rows(self, at: int) -> list[Series]:
        answer = self._scalars.answer
        return [series for series in answer.series if (series.tag,) == answer.tags[at : at + 1]] if answer else []

    def _axes(self) -> tuple[bool, bool, bool, tuple[float, ...], float | None]:
        view = self._view
        return view.by_time, self._logarithmic, view.smoothing > 0, view.window, view.cursor

    def _grid(self, answer: Scalars, down: int, width: int, height: int) -> list[Line]:
        from gputui.views import scalar_charts as drawing

        marks, size = drawing.run_marks(answer.series), (width // self._across, max((height - 1) // down, 3))
        legend = joined(([(f"{number} {run}", style)] for run, (number, style) in marks.items()), ("  ", ""))
        more = (
            f"  the newest of {formats.counted(len(answer.runs), 'run')}" if len(answer.runs) > len(marks) > 5 else ""
        )
        cells = [
            drawing.small_chart(tag, self._rows(at), marks, at == self._selected, drawing.Axes(*self._axes()), *size)
            for at, tag in list(enumerate(answer.tags))[self._view.first_tag :][: self._view.tag_count]
        ]
        rows = (side_by_side(cells[at : at + self._across], size[0]) for at in range(0, len(cells), self._across))
        return [[(" ", ""), *legend, (more, "muted")], *(line for row in rows for line in row)]

    def _one(self, answer: Scalars, moment: Moment, width: int, height: int) -> list[Line]:
        from gputui.views import scalar_charts as drawing

        rows, axes = self._rows(self._selected), drawing.Axes(*self._axes())
        marks = drawing.run_marks(rows)
        table = drawing.legend_table(rows, marks, answer.time, width)
        top = [[(" " + answer.tags[self._selected], "bold")], table.heading(), *table.lines()]
        room, below = height - len(top) - 1, []
        if axes.by_time and moment.frame.gpus and room >= 8:
            gpu = moment.frame.gpus[0].index if self.subject.gpu is None else self.subject.gpu
            below = drawing.gpu_charts(moment, gpu, drawing.extent(rows, axes.window), width, max(room // 4, 2))
        return [
            *top,
            *drawing.canvas(rows, marks, axes, width, max(room - len(below), 2)),
            *below,
            drawing.caption(rows, axes, width),
        ]

    def _select(self, step: int) -> None:
        self._selected = max(self._selected + step, 0)

    def do_up(self) -> None:
        self._select(-self._across)

    def do_down(self) -> None:
        self._select(self._across)

    def do_left(self) -> None:
        self.do_right(-1)

    def do_right(self, step: int = 1) -> None:
        if not self._large:
            self._select(step)
        elif span := self._span():
            (low, high), cursor = span, self._view.cursor
            cursor = (
                high
                if cursor is None
                else cursor + step * max((high - low) / CURSOR_STEPS, 0 if self._view.by_time else 1)
            )
            shift = (min(cursor - low, 0) + max(cursor - high, 0)) if self._view.window else 0
            window = tuple(edge + shift for edge in self._view.window)
            self._view = replace(self._view, cursor=min(max(cursor, low + shift), high + shift), window=window)

    def _span(self) -> tuple[float, float] | None:
        xs = self._view.window or [column.x for series in self._rows(self._selected) for column in series.columns]
        return (min(xs), max(xs)) if xs else None

    def do_zoom_in(self) -> None:
        if (span := self._span()) and span[1] - span[0] > 4:
            middle = span[1] if self._view.cursor is None else self._view.cursor
            self._large, self._view = True, replace(self._view, window=tuple((edge + middle) / 2 for edge in span))

    def do_zoom_out(self) -> None:
        self._view = replace(self._view, window=())

    def do_enlarge(self) -> None:
        self._large, self._view = not self._large, replace(self._view, window=(), cursor=None)

    def do_axis(self) -> None:
        self._view = replace(self._view, by_time=not self._view.by_time, window=(), cursor=None)
        self._large, self._scalars.answer = self._large or self._view.by_time, self._without_columns()

    def _without_columns(self) -> Scalars | None:
        """Until the next answer, so that steps are never labelled as times."""
        return replace(self._scalars.answer, series=()) if self._scalars.answer else None

    def do_logarithmic(self) -> None:
        self._logarithmic = not self._logarithmic

    def do_smoothing(self) -> None:
        self._view = replace(
            self._view, smoothing=SMOOTHINGS[(SMOOTHINGS.index(self._view.smoothing) + 1) % len(SMOOTHINGS)]
        )

    def do_all_runs(self) -> None:
        self._all_runs = not self._all_runs

    def do_filter(self) -> None:
        self.context.dialog = Prompt(
            "Tags", self._view.tag_filter, lambda text: self._filter(text, self._view.run_filter)
        )

    def do_filter_runs(self) -> None:
        self.context.dialog = Prompt(
            "Runs", self._view.run_filter, lambda text: self._filter(self._view.tag_filter, text)
        )

    def _filter(self, tags: str, runs: str) -> None:
        self._view, self._selected = replace(self._view, tag_filter=tags, run_filter=runs), 0

    def do_folder(self) -> None:
        def choose(path: str) -> None:
            self.context.logdir = path.strip() or None

        self.context.dialog = Prompt("Folder", self._folder or "", entered=choose)

    def back(self) -> bool:
        if self._large:
            self.do_enlarge()
            return True
        filtered = bool(self._view.tag_filter or self._view.run_filter)
        self._filter("", "")
        return filtered
