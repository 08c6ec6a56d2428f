"""Recording from the screen."""

import os
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from gputui.model.frame import Frame
from gputui.ui.feed import Feed
from gputui.ui.inbox import Inbox
from gputui.ui.panels.panel import Owner

if TYPE_CHECKING:
    from gputui.recording.recorder import Recorder


class Recording:
    def __init__(self, owner: Owner, inbox: Inbox) -> None:
        self._owner, self._inbox = owner, inbox
        self._recorder: Recorder | None = None
        self._opening = False

    @property
    def on(self) -> bool:
        return self._recorder is not None

    def add(self, frames: Sequence[Frame]) -> None:
        if self._recorder:
            for frame in frames:
                self._recorder.add(frame)

    def start(self, logdir: str | None) -> None:
        owner = self._owner
        if not owner.feed.live:
            owner.warn("This is already a recording.")
        elif not self._opening:
            self._opening = True
            owner.run(partial(self._open, owner.feed, logdir), partial(self._opened, owner.feed), self._failed)

    def stop(self) -> None:
        recorder, self._recorder = self._recorder, None
        if recorder:
            self._owner.run(recorder.close, lambda _: self._owner.tell(f"Saved {recorder.path}"))

    def _open(self, feed: Feed, logdir: str | None) -> "Recorder":
        # These would delay the first frame, and most runs never record.
        from gputui.recording.flight import FlightOptions
        from gputui.recording.recorder import Recorder, default_name

        path = os.path.abspath(default_name(feed.host or "gpus"))
        return Recorder(feed.source, path, FlightOptions(logdir=logdir), self._report)

    def _report(self, trouble: str) -> None:
        self._inbox.post(partial(self._owner.warn, trouble))

    def _opened(self, feed: Feed, recorder: "Recorder") -> None:
        self._recorder, self._opening = recorder, False
        if feed is self._owner.feed:
            self._owner.tell(f"Recording to {recorder.path}. Press l to stop.")
        else:
            self.stop()

    def _failed(self, error: str) -> None:
        self._opening = False
        self._owner.warn(error)

    def close(self) -> None:
        recorder, self._recorder = self._recorder, None
        if recorder:
            recorder.close()
