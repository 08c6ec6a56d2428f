"""The stacks of one process, or of all ranks."""

from dataclasses import replace

from gputui.model.history import Moment
from gputui.model.requests import DumpStacks, Target
from gputui.model.stacks import Dump, Dumps
from gputui.system import files, formats
from gputui.ui.context import Context
from gputui.ui.cursor import Subject
from gputui.ui.keys import SCROLLING
from gputui.ui.panels.panel import ScrollingPanel
from gputui.views.spans import UNLIMITED, Line, as_text, wrap
from gputui.views.stacks import dump_lines


class StackPanel(ScrollingPanel):
    scopes = ("Stacks", SCROLLING)
    needs_process = True
    _all_threads = True

    def __init__(self, context: Context, subject: Subject) -> None:
        super().__init__(context, subject)
        self._folded, self._native, self._locals = True, False, False
        self._answers: dict[str, Dumps] = {}
        self._waiting: set[str] = set()
        self._outdated = False
        self.do_refresh()

    def _requests(self) -> list[DumpStacks]:
        assert self.subject.process
        return [DumpStacks(self.subject.host, (Target.of(self.subject.process),))]

    def _name(self) -> Line:
        return self.titled("Stack")

    def title(self) -> Line:
        taken = max((answer.time for answer in self._answers.values()), default=0)
        feed = self.context.feed
        when = "recorded at " if not feed.live else "live, not of the paused moment: " if feed.paused else ""
        notes = [when + formats.clock(taken) if taken else "", "native" * self._native, "locals" * self._locals]
        return [
            *self._name(),
            *((f" · {note}", "muted") for note in (*notes, "reading…" * bool(self._waiting and feed.live)) if note),
        ]

    @property
    def _dumps(self) -> list[Dump]:
        return [dump for answer in self._answers.values() for dump in answer.dumps]

    def lines(self, moment: Moment, width: int) -> list[Line]:
        if not self._dumps:
            return [] if self._waiting else wrap("You have no process on a GPU.", width, "muted")
        return dump_lines(self._dumps, width, self._folded, self._all_threads)

    def do_refresh(self) -> None:
        self._outdated = bool(self._waiting)
        for request in () if self._waiting else self._requests():
            self._ask(replace(request, native=self._native, locals=self._locals))

    def _ask(self, request: DumpStacks) -> None:
        host = request.host

        def done(answer: Dumps) -> None:
            self._answers[host] = answer
            self._waiting.discard(host)
            if self._outdated and not self._waiting:
                self.do_refresh()

        self._waiting.add(host)
        self.context.ask(request, done, lambda error: done(Dumps(host, 0, (Dump(host, 0, error=error),))))

    def tick(self) -> None:
        if not self.context.feed.live and not self._waiting:
            self.do_refresh()

    def again(self) -> "StackPanel":
        self.do_refresh()
        return self

    def close(self) -> None:
        self._outdated = False

    def do_fold(self) -> None:
        self._folded = not self._folded

    def do_threads(self) -> None:
        self._all_threads = not self._all_threads

    def do_native(self) -> None:
        self._native = not self._native
        self.do_refresh()

    def do_locals(self) -> None:
        self._locals = not self._locals
        self.do_refresh()

    def _text(self) -> str:
        """Whole, but never with locals."""
        bare = [
            replace(
                dump,
                threads=tuple(replace(t, calls=tuple(replace(c, locals=()) for c in t.calls)) for t in dump.threads),
            )
            for dump in self._dumps
        ]
        lines = [self._name(), [], *dump_lines(bare, UNLIMITED, folded=False)]
        return as_text(lines)

    def do_save(self) -> None:
        text = self._text()
        self.context.offer_to_save(f"stacks-{files.stamp()}.txt", lambda _: text)

    def do_copy(self) -> None:
        self.context.copy(self._text())
        self.context.tell("Sent to the terminal's clipboard. Under tmux, that takes `set -g set-clipboard on`.")


class RanksPanel(StackPanel):
    needs_process = False
    follows_selection = False
    _all_threads = False

    def _requests(self) -> list[DumpStacks]:
        return [DumpStacks(host) for host in self.context.feed.hosts]

    def _name(self) -> Line:
        return [("All ranks", "accent bold")]
