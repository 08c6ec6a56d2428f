"""Requests and slow computations, which run in the background while the screen shows their last result."""

from collections.abc import Callable
from functools import partial
from typing import Generic, Protocol, TypeVar

from gputui.model.requests import Answer, Request

T = TypeVar("T")


class Runner(Protocol):
    """`done` and `failed` run on the screen's thread. Without `failed`, the user is warned."""

    def run(
        self, call: Callable[[], T], done: Callable[[T], None], failed: Callable[[str], None] | None = None
    ) -> None: ...

    def ask(
        self, request: Request[Answer], done: Callable[[Answer], None], failed: Callable[[str], None] | None = None
    ) -> None: ...


class Query(Generic[Answer]):
    """The latest answer to a request that is asked again and again. Of those asked while it waits, the last is sent."""

    def __init__(self, runner: Runner, answered: Callable[[Answer], None] | None = None) -> None:
        self.request: Request[Answer] | None = None  # what `answer` or `error` is about
        self.answer: Answer | None = None
        self.error: str | None = None
        self.waiting = False
        self._runner, self._answered = runner, answered
        self._next: Request[Answer] | None = None

    def ask(self, request: Request[Answer]) -> None:
        if self.waiting:
            self._next = request
            return
        self.waiting = True
        self._runner.ask(request, partial(self._done, request), partial(self._finish, request, None))

    def _done(self, request: Request[Answer], answer: Answer) -> None:
        self._finish(request, answer, None)
        if self._answered:
            self._answered(answer)

    def _finish(self, request: Request[Answer], answer: Answer | None, error: str | None) -> None:
        self.request, self.answer, self.error, self.waiting = request, answer, error, False
        following, self._next = self._next, None
        if following:
            self.ask(following)


class Computed(Generic[T]):
    """A value that is computed anew, once at a time, when its arguments have changed. They must not be mutated."""

    def __init__(self, runner: Runner, initial: T) -> None:
        self.value = initial
        self._runner = runner
        self._arguments: tuple[object, ...] | None = None
        self._running = False

    def update(self, compute: Callable[..., T], *arguments: object) -> None:
        """For `Panel.update`, which is called again after each result, and so catches up with later changes."""
        if not self._running and arguments != self._arguments:
            self._arguments, self._running = arguments, True
            self._runner.run(partial(compute, *arguments), self._done)

    def _done(self, value: T) -> None:
        self.value, self._running = value, False
