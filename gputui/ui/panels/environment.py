"""A process's environment."""

from gputui.model.history import Moment
from gputui.model.requests import ReadEnvironment, Target
from gputui.ui.context import Context
from gputui.ui.cursor import Subject
from gputui.ui.dialogs import Prompt
from gputui.ui.keys import SCROLLING
from gputui.ui.panels.panel import Query, ScrollingPanel
from gputui.views.spans import Line, fit, wrap

LONGEST_VALUE = 2000
ABOUT_GPUS = ("CUDA", "NCCL", "TORCH", "PYTORCH", "RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_", "NVIDIA", "OMP_")


class EnvironmentPanel(ScrollingPanel):
    scopes = ("Environment", SCROLLING)
    needs_process = True

    def __init__(self, context: Context, subject: Subject) -> None:
        super().__init__(context, subject)
        assert subject.process
        self._filter = ""
        self._variables = Query[dict[str, str]](context)
        self._variables.ask(ReadEnvironment(subject.host, Target.of(subject.process)))

    def title(self) -> Line:
        filtered = f" · filter: {self._filter}" if self._filter else ""
        return [*self.titled("Environment"), (" · as it started, secrets masked", "muted"), (filtered, "warn")]

    def lines(self, moment: Moment, width: int) -> list[Line]:
        if self._variables.answer is None:
            return wrap(self._variables.error or "Reading…", width, "warn" if self._variables.error else "muted")
        wanted = self._filter.casefold()
        found = [item for item in self._variables.answer.items() if wanted in "=".join(item).casefold()]
        name_width = min(max((len(name) for name, _ in found), default=0), width // 2)
        return [
            [(" " + fit("" if row else name, name_width), "accent" if name.startswith(ABOUT_GPUS) else "muted"), *line]
            for name, value in sorted(found, key=lambda item: not item[0].startswith(ABOUT_GPUS))
            for row, line in enumerate(wrap(value[:LONGEST_VALUE], width - name_width - 1, indent="  "))
        ] or [[(" No variable matches.", "muted")]]

    def do_filter(self) -> None:
        self.context.dialog = Prompt("Filter", self._filter, self._set_filter)

    def back(self) -> bool:
        filtered, self._filter = bool(self._filter), ""
        return filtered

    def _set_filter(self, text: str) -> None:
        self._filter, self.top = text, 0
