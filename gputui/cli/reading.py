"""What `report` and `export` share."""

import os
from collections.abc import Iterator

from gputui.cli import output
from gputui.errors import Failure
from gputui.recording.reader import Reader
from gputui.wire.lines import Message

PROGRESS_EVERY = 2000


def read_through(reader: Reader) -> Iterator[Message]:
    with output.progress() as show:
        for count, message in enumerate(reader.messages(), 1):
            if count % PROGRESS_EVERY == 0:
                show(f"Reading {reader.progress:.0%}")
            yield message
    for warning in reader.warnings:
        output.tell(warning)


def refuse_to_overwrite(reader: Reader, path: str) -> None:
    if os.path.exists(path) and os.path.samefile(path, reader.path):
        raise Failure(f"{path} is the recording itself. Choose another name.")
