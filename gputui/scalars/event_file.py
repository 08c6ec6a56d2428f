"""One event file, read bit by bit as it grows. It is open only while it is read."""

import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import google_crc32c
import numpy as np

from gputui.scalars import bulk, proto
from gputui.scalars.bulk import POINT, Array
from gputui.scalars.framing import FOOT, HEAD, checksum, masked

CHUNK = 2**20
SMALL_CHUNK = 2**12  # after a large record, since the next is likely to be large too
LARGE = 2**16  # from this length a record is looked into, and not read through
LONGEST_RECORD = 2**31  # protobuf's own limit
FINGERPRINT = 64
LATEST_TIME = 2.0**40

_MAYBE_A_HEAD = re.compile(rb"(?s)(?=(?:[^\0]...|.[^\0]..|..[^\0].)\0{4})")


class Batch(NamedTuple):
    rewritten: bool  # the file is not the one read before, so its earlier points are void
    points: dict[str, Array]


class _Window:
    """A record that is read only where it is looked at."""

    def __init__(self, descriptor: int, offset: int) -> None:
        self._descriptor, self._offset = descriptor, offset
        self._start, self._held = 0, b""

    def __getitem__(self, part: slice) -> bytes:
        if not self._start <= part.start <= part.stop <= self._start + len(self._held):
            self._start = part.start
            self._held = os.pread(self._descriptor, max(part.stop - part.start, 4096), self._offset + part.start)
            if len(self._held) < part.stop - part.start:
                raise proto.Malformed
        return self._held[part.start - self._start : part.stop - self._start]


class EventFile:
    def __init__(self, path: str) -> None:
        self.path = path
        self.size = 0
        self.changed_at = 0.0
        self._seen: tuple[int, ...] = ()
        self._start_over()

    def _start_over(self) -> None:
        self.offset = self._count = 0
        self.opening = b""
        self._decoding = bulk.Decoding()
        self._fingerprints: dict[str, tuple[int, bytes]] = {}  # bytes already read, to notice a rewrite

    def read(self, warn: Callable[[str], None]) -> Iterator[Batch]:
        """What is new. May raise OSError."""
        found = os.stat(self.path)
        seen = (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
        self.size, self.changed_at = found.st_size, found.st_mtime
        # On NFS the bytes may come after their size has, so an unread end is tried again whatever the status says.
        if not stat.S_ISREG(found.st_mode) or (seen == self._seen and not 0 < self.size - self.offset <= CHUNK):
            return
        descriptor = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            if any(os.pread(descriptor, len(held), at) != held for at, held in self._fingerprints.values()):
                self._start_over()
                yield Batch(True, {})
            for _ in self._read_on(descriptor, warn):
                yield Batch(False, self._by_tag(self._decoding.take()))
            if self.offset:
                self.opening = self._fingerprint(descriptor, "start", 0, min(self.offset, FINGERPRINT))
                self._fingerprint(descriptor, "end", max(self.offset - FINGERPRINT, 0), min(self.offset, FINGERPRINT))
            if points := self._by_tag(self._decoding.take()):
                yield Batch(False, points)
            self._seen = seen
        finally:
            os.close(descriptor)

    def _read_on(self, descriptor: int, warn: Callable[[str], None]) -> Iterator[None]:
        """Pauses whenever enough is decoded for a batch."""
        amount, held = CHUNK, 0
        while self.size - self.offset >= HEAD + FOOT:
            before = self.offset
            self.offset += self._take_chunk(os.pread(descriptor, amount, before))
            amount = min(16 * amount, CHUNK) if self.offset - before > amount / 2 else amount
            if self.offset == before:
                length, amount = self._length_at(descriptor, before), SMALL_CHUNK
                if length is not None and before + HEAD + length + FOOT > self.size:
                    return
                if length is not None and self._take_large(descriptor, length):
                    self.offset += HEAD + length + FOOT
                elif following := self._next_good(descriptor):
                    warn(f"{self.path}: bytes {before:,} to {following:,} are damaged, and left out.")
                    self._fingerprint(
                        descriptor, f"damage {len(self._fingerprints) % 16}", before, min(following - before, 4096)
                    )
                    self.offset = following
                else:
                    return
            if (held := held + min(self.offset - before, amount)) >= 4 * CHUNK or amount == CHUNK:
                held = 0
                yield

    def _fingerprint(self, descriptor: int, name: str, at: int, count: int) -> bytes:
        self._fingerprints[name] = (at, os.pread(descriptor, count, at))
        return self._fingerprints[name][1]

    def _take_chunk(self, chunk: bytes) -> int:
        """Takes the good records at its start, and returns their length."""
        short: list[int] = []
        long: list[tuple[int, proto.Event]] = []
        at, last, note = 0, len(chunk) - HEAD - FOOT, short.append
        in_bulk = len(chunk) > SMALL_CHUNK
        while at <= last:
            while at <= last and not chunk[at + 1] and chunk[at] and in_bulk:
                note(at)
                at += chunk[at] + 16
            length = int.from_bytes(chunk[at : at + 8], "little")
            body = chunk[at + HEAD : at + HEAD + length] if at + length <= last and length < LARGE else None
            if body is None or chunk[at + 8 : at + HEAD] != checksum(chunk[at : at + 8]):
                break
            if chunk[at + HEAD + length : at + HEAD + length + FOOT] != checksum(body):
                break
            with suppress(proto.Malformed):
                long.append((at, proto.parse(body, length)))
            at += HEAD + length + FOOT
        end = short.pop() if at > len(chunk) else at
        groups = bulk.by_length(chunk, np.array(short)) if short else []
        for starts, records in groups:
            end = int(starts[~bulk.intact(records)].min(initial=end))
        for starts, records in groups:
            good = int(np.searchsorted(starts, end))
            self._decoding.add_records(starts[:good] + self.offset, records[:, :good])
        for start, event in long:
            if start < end:
                self._decoding.add_event(start + self.offset, event)
        return end

    def _length_at(self, descriptor: int, at: int) -> int | None:
        head = os.pread(descriptor, HEAD, at)
        length = int.from_bytes(head[:8], "little")
        return length if head[8:] == checksum(head[:8]) and length <= LONGEST_RECORD else None

    def _body_is_intact(self, descriptor: int, at: int, length: int) -> bool:
        crc = 0
        for done in range(0, length, CHUNK):
            crc = google_crc32c.extend(crc, os.pread(descriptor, min(CHUNK, length - done), at + HEAD + done))
        return os.pread(descriptor, FOOT, at + HEAD + length) == masked(crc).to_bytes(4, "little")

    def _take_large(self, descriptor: int, length: int) -> bool:
        """An image is skipped unread if a sound record follows it, which shows that its length was true."""
        try:
            event = proto.parse(_Window(descriptor, self.offset + HEAD), length)
        except proto.Malformed:
            return self._body_is_intact(descriptor, self.offset, length)
        skippable = length > SMALL_CHUNK and not event.scalars
        if skippable and self._length_at(descriptor, self.offset + HEAD + length + FOOT) is not None:
            return True
        if intact := self._body_is_intact(descriptor, self.offset, length):
            self._decoding.add_event(self.offset, event)
        return intact

    def _next_good(self, descriptor: int) -> int | None:
        for start in range(self.offset + 1, self.size, CHUNK):
            window = os.pread(descriptor, CHUNK + HEAD, start)
            if not window.strip(b"\0"):
                continue
            for found in _MAYBE_A_HEAD.finditer(window):
                at = found.start()
                if window[at + 8 : at + HEAD] == checksum(window[at : at + 8]):
                    length = self._length_at(descriptor, start + at)
                    if (
                        length is not None
                        and length < self.size
                        and self._body_is_intact(descriptor, start + at, length)
                    ):
                        return start + at
        return None

    def _by_tag(self, found: Array) -> dict[str, Array]:
        if not len(found):
            return {}
        written = np.argsort(found["at"], kind="stable")
        tags = found["tag"][written]
        by_tag = np.argsort(tags.astype(np.uint16) if len(self._decoding.tags) < 2**16 else tags, kind="stable")
        chosen, tags = written[by_tag], tags[by_tag]
        points = np.empty(len(found), POINT)
        points["step"], points["value"], points["order"] = (
            found["step"][chosen],
            found["value"][chosen],
            by_tag + self._count,
        )
        points["time"] = np.nan_to_num(found["time"][chosen]).clip(-LATEST_TIME, LATEST_TIME)
        self._count += len(found)
        names, edges = list(self._decoding.tags), [0, *(np.flatnonzero(np.diff(tags)) + 1).tolist(), len(tags)]
        return {
            names[tags[start]].decode(errors="backslashreplace"): points[start:stop] for start, stop in pairwise(edges)
        }
