"""A process's environment."""

from collections.abc import Callable
from functools import partial

from gputui.model.history import Moment
from gputui.model.requests import ReadEnvironment, Target
from gputui.ui.dialogs import Field, Form
from gputui.ui.keys import SCROLLING
from gputui.ui.panels.panel import Owner, Page, Panel, remarks
from gputui.ui.selection import Subject
from gputui.ui.work import Computed, Query
from gputui.views.spans import Line, as_text, fit, wrap

LONGEST_VALUE = 2000
ABOUT_GPUS = ("CUDA", "NCCL", "TORCH", "PYTORCH", "RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_", "NVIDIA", "OMP_")


class EnvironmentPanel(Panel):
    scopes = ("Environment", SCROLLING)
    needs_process = True

    def __init__(self, owner: Owner, subject: Subject) -> None:
        super().__init__(owner, subject)
        assert subject.process
        self._filter = ""
        self._lines = Computed[list[Line]](owner, [])
        self._variables = Query[dict[str, str]](owner)
        self._variables.ask(ReadEnvironment(subject.host, Target.of(subject.process)))

    def update(self, moment: Moment) -> None:
        if self._variables.answer is not None:
            self._lines.update(_variable_lines, self._variables.answer, self._filter, self.size.width)

    def title(self) -> Line:
        filtered = f"filter: {self._filter}" if self._filter else ""
        return [*self.titled("Environment"), (" · as it started, secrets masked", "muted"), *remarks(filtered)]

    def draw(self, moment: Moment) -> Page:
        if self._variables.error:
            return Page(self.message(self._variables.error, "warn"))
        return Page(self._lines.value or self.message("Reading…"))

    def exporter(self, moment: Moment) -> Callable[[], str]:
        found = _matching(self._variables.answer or {}, self._filter)
        return partial(as_text, [self.title(), [], *([(f"{name}={value}", "")] for name, value in found)])

    def do_filter(self) -> None:
        self.owner.open_dialog(Form([Field("Variables", self._filter, changed=self._set_filter)]))

    def back(self) -> bool:
        filtered = bool(self._filter)
        self._set_filter("")
        return filtered

    def _set_filter(self, text: str) -> None:
        self._filter = text
        self.scroll.to(0)


def _matching(variables: dict[str, str], wanted: str) -> list[tuple[str, str]]:
    found = [item for item in variables.items() if wanted.casefold() in "=".join(item).casefold()]
    return sorted(found, key=lambda item: not item[0].startswith(ABOUT_GPUS))


def _variable_lines(variables: dict[str, str], wanted: str, width: int) -> list[Line]:
    found = _matching(variables, wanted)
    if not found:
        return [[(" No variable matches.", "muted")]]
    name_width = min(max(len(name) for name, _ in found), width // 2)
    lines: list[Line] = []
    for name, value in found:
        style = "accent" if name.startswith(ABOUT_GPUS) else "muted"
        for row, line in enumerate(wrap(value[:LONGEST_VALUE], width - name_width - 1, indent="  ")):
            lines.append([(" " + fit("" if row else name, name_width), style), *line])
    return lines
