"""What `report`, `export` and `replay` share."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from gputui.cli import output
from gputui.model.wire.lines import Message
from gputui.recording.reader import Reader
from gputui.system import files
from gputui.system.errors import Failure

PROGRESS_EVERY = 2000


def seekable(path: str) -> tuple[str, str]:
    """A path that can be read more than once, and its name for messages. A pipe is copied to a file with no name."""
    from_input = path == files.STANDARD_STREAM
    if from_input and os.isatty(0):
        raise Failure("Standard input is a terminal. Pipe a recording in, or name its file.")
    if not from_input and not (os.path.exists(path) and Path(path).is_fifo()):
        return os.path.expanduser(path), path
    name = "standard input" if from_input else path
    try:
        with open(os.dup(0) if from_input else path, "rb") as pipe, tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(pipe, copy)
            return f"/proc/self/fd/{os.dup(copy.fileno())}", name
    except OSError as error:
        raise Failure(f"Cannot copy {name} to {tempfile.gettempdir()}: {error.strerror}.") from None


def read_through(reader: Reader) -> Iterator[Message]:
    with output.progress() as show:
        for count, message in enumerate(reader.messages(), 1):
            if count % PROGRESS_EVERY == 0:
                show(f"Reading {reader.progress:.0%}")
            yield message
    for warning in reader.warnings:
        output.tell(warning)


def refuse_to_overwrite(reader: Reader, path: str) -> None:
    if path != files.STANDARD_STREAM and os.path.exists(path) and os.path.samefile(path, reader.path):
        raise Failure(f"{path} is the recording itself. Choose another name.")
