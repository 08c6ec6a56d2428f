"""Recording from the screen."""

import os
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from gputui.model.frame import Frame
from gputui.ui.context import Context

if TYPE_CHECKING:
    from gputui.recording.recorder import Recorder


class Recording:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._recorder: Recorder | None = None
        self._opening = False

    @property
    def on(self) -> bool:
        return self._recorder is not None

    def add(self, frames: Sequence[Frame]) -> None:
        for frame in frames:
            if self._recorder:
                self._recorder.add(frame)

    def toggle(self) -> None:
        context = self._context
        if recorder := self._recorder:
            self._recorder = None
            context.inbox.run(recorder.close, lambda _: context.tell(f"Saved {recorder.path}"), context.warn)
        elif not context.feed.live:
            context.warn("This is already a recording.")
        elif not self._opening:
            self._opening = True
            context.inbox.run(self._open, self._opened, self._failed)

    def _open(self) -> "Recorder":
        from gputui.recording.flight import FlightOptions
        from gputui.recording.recorder import Recorder, default_name

        context = self._context
        path = os.path.abspath(default_name(context.feed.host or "gpus"))
        return Recorder(
            context.feed.source,
            path,
            FlightOptions(logdir=context.logdir),
            lambda text: context.inbox.post(partial(context.warn, text)),
        )

    def _opened(self, recorder: "Recorder") -> None:
        self._recorder, self._opening = recorder, False
        self._context.tell(f"Recording to {recorder.path}. Press l to stop.")

    def _failed(self, error: str) -> None:
        self._opening = False
        self._context.warn(error)

    def close(self) -> None:
        if recorder := self._recorder:
            self._recorder = None
            recorder.close()
