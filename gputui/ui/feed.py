"""One source's frames, kept by host."""

from collections.abc import Callable, Sequence
from functools import partial

from gputui import background
from gputui.model import Frame
from gputui.sources.source import Source
from gputui.state.history import History, Moment
from gputui.state.selection import narrow
from gputui.ui.inbox import Inbox, reraise


class Feed:
    def __init__(self, source: Source, ids: Sequence[str]) -> None:
        self.source = source
        self.host: str | None = None
        self._ids = ids
        self._latest: dict[str, Moment] = {}
        self._paused: dict[str, Moment] | None = None

    def start(self, inbox: Inbox, arrived: Callable[["Feed", Frame], None]) -> None:
        def pump() -> None:
            try:
                for frame in self.source.frames():
                    inbox.post(partial(arrived, self, frame))
            except Exception as bug:
                inbox.post(partial(reraise, bug))

        background.start(pump)

    def add(self, frame: Frame) -> None:
        latest = self._latest.get(frame.host)
        history = latest.history if latest else History(self.source.interval)
        self._latest[frame.host] = history.add(narrow(frame, self._ids))
        self.host = self.host or frame.host

    @property
    def moment(self) -> Moment | None:
        return (self._paused or self._latest).get(self.host or "")

    @property
    def hosts(self) -> list[str]:
        return list(self._latest)

    @property
    def paused(self) -> bool:
        return self._paused is not None

    def toggle_pause(self) -> None:
        """History goes on filling, so a pause leaves no gap."""
        self._paused = None if self._paused else dict(self._latest) or None
