"""The messages of a recording."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import BinaryIO

from gputui.errors import Failure
from gputui.recording import container
from gputui.recording.container import Position
from gputui.wire.lines import BadLine, Decoder, Header, Message

MOST_WARNINGS = 5


class Reader:
    """Each reading opens the file afresh, so several may go on at once."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.warnings: list[str] = []
        self.progress = 0.0
        self.interval = self._first_header().interval

    def _first_header(self) -> Header:
        with self._opened() as file:
            if not file.read(1):
                raise Failure("the file is empty.")
            zipped = container.is_gzip(file)
            file.seek(0)
            if zipped or b'"type"' in file.read(container.CHUNK):
                # More than the first line is tried, since that one may be the damaged one.
                for _, line in islice(container.lines(file, Position(), lambda _: None), 200):
                    if b'"gputui"' in line[:200] and isinstance(header := _decoded(Decoder(), line), Header):
                        return header
            raise Failure("this is not a gputui recording.")

    @contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        try:
            if not stat.S_ISREG(os.stat(self.path).st_mode):
                raise Failure("this is not a file.")
            with open(self.path, "rb") as file:
                yield file
        except OSError as error:
            raise Failure(f"{self.path}: {error.strerror}.") from None
        except Failure as failure:
            raise Failure(f"{self.path}: {failure}") from None

    def warn(self, text: str) -> None:
        if (warning := f"{self.path}: {text}") not in self.warnings and len(self.warnings) < MOST_WARNINGS:
            self.warnings.append(warning)

    def lines(self, start: Position) -> Iterator[tuple[Position, bytes]]:
        with self._opened() as file:
            size = file.seek(0, 2) or 1
            for position, line in container.lines(file, start, self.warn):
                self.progress = min((position.member or position.skip) / size, 1)
                yield position, line

    def decode(self, decoder: Decoder, line: bytes) -> Message | None:
        try:
            return decoder.decode(line) if line.strip() else None
        except BadLine as error:
            self.warn(f"Something is left out, because {error}.")
            return None

    def messages(self, start: Position = Position()) -> Iterator[Message]:  # noqa: B008
        decoder = Decoder()
        for _, line in self.lines(start):
            if message := self.decode(decoder, line):
                yield message


def _decoded(decoder: Decoder, line: bytes) -> Message | None:
    try:
        return decoder.decode(line)
    except BadLine:
        return None
