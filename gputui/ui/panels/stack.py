"""The stacks of one process, or of all ranks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from gputui.model.history import Moment
from gputui.model.requests import DumpStacks, Target
from gputui.model.stacks import Dump, Dumps
from gputui.system import files, formats
from gputui.ui.keys import SCROLLING
from gputui.ui.panels.panel import Owner, Page, Panel, remarks
from gputui.ui.selection import Subject
from gputui.ui.work import Computed
from gputui.views.spans import UNLIMITED, Line, as_text
from gputui.views.stacks import dump_lines


class StackPanel(Panel):
    scopes = ("Stacks", SCROLLING)
    needs_process = True
    _all_threads = True

    def __init__(self, owner: Owner, subject: Subject) -> None:
        super().__init__(owner, subject)
        self._folded, self._native, self._locals = True, False, False
        self._answers: dict[str, Dumps] = {}
        self._answer_count = 0
        self._waiting: set[str] = set()
        self._outdated = False
        self._lines = Computed[list[Line]](owner, [])
        self.do_refresh()

    def _requests(self) -> list[DumpStacks]:
        assert self.subject.process
        return [DumpStacks(self.subject.host, (Target.of(self.subject.process),))]

    def _name(self) -> Line:
        return self.titled("Stack")

    def tick(self) -> None:
        if not self.owner.feed.live:
            self.do_refresh()

    def do_refresh(self) -> None:
        self._outdated = bool(self._waiting)
        if self._waiting:
            return
        for request in self._requests():
            self._waiting.add(request.host)
            whole = replace(request, native=self._native, locals=self._locals)
            self.owner.ask(whole, partial(self._done, request.host), partial(self._failed, request.host))

    def _done(self, host: str, answer: Dumps) -> None:
        self._answers[host] = answer
        self._answer_count += 1
        self._waiting.discard(host)
        if self._outdated and not self._waiting:
            self.do_refresh()

    def _failed(self, host: str, error: str) -> None:
        self._done(host, Dumps(host, 0, (Dump(host, 0, error=error),)))

    @property
    def _dumps(self) -> list[Dump]:
        return [dump for answer in self._answers.values() for dump in answer.dumps]

    def update(self, moment: Moment) -> None:
        # The count stands in for the dumps, which are slow to compare.
        if dumps := self._dumps:
            options = (self.size.width, self._folded, self._all_threads)
            self._lines.update(lambda *_: dump_lines(dumps, *options), self._answer_count, options)

    def title(self) -> Line:
        reading = "reading…" if self._waiting and self.owner.feed.live else ""
        switches = ("native" if self._native else "", "locals" if self._locals else "")
        return self._name() + remarks(self._when(), *switches, reading, style="muted")

    def _when(self) -> str:
        taken = max((answer.time for answer in self._answers.values()), default=0)
        if not taken:
            return ""
        if not self.owner.feed.live:
            return f"recorded at {formats.clock(taken)}"
        if self.owner.feed.paused:
            return f"live, not of the paused moment: {formats.clock(taken)}"
        return formats.clock(taken)

    def draw(self, moment: Moment) -> Page:
        if self._dumps:
            return Page(self._lines.value)
        return Page([] if self._waiting else self.message("You have no process on a GPU."))

    def exporter(self, moment: Moment) -> Callable[[], str]:
        return partial(_text, self._name(), self._dumps)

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

    def do_save(self) -> None:
        name, dumps = self._name(), self._dumps
        self.offer_to_save(f"stacks-{files.stamp()}.txt", lambda _: _text(name, dumps))


class RanksPanel(StackPanel):
    needs_process = False
    moves_along = False
    names_subject = False
    _all_threads = False

    def _requests(self) -> list[DumpStacks]:
        return [DumpStacks(host) for host in self.owner.feed.hosts]

    def _name(self) -> Line:
        return [("All ranks", "accent bold")]


def _text(title: Line, dumps: Sequence[Dump]) -> str:
    """Whole, but never with locals."""
    return as_text([title, [], *dump_lines([_without_locals(dump) for dump in dumps], UNLIMITED, folded=False)])


def _without_locals(dump: Dump) -> Dump:
    threads = []
    for thread in dump.threads:
        threads.append(replace(thread, calls=tuple(replace(call, locals=()) for call in thread.calls)))
    return replace(dump, threads=tuple(threads))
