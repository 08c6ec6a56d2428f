"""The lines of a recording, plain or gzipped, with damaged parts left out."""

import re
import zlib
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

from gputui.errors import Failure
from gputui.wire.lines import LONGEST_LINE

GZIP_MAGIC = b"\x1f\x8b\x08"
GZIP = 31  # zlib's name for the format
CHUNK = 2**16
MOST_HELD = 8 * 2**20  # of one member before its checksum is known; only a file that was zipped again has larger ones

_CHECKSUM = re.compile(rb',"crc":(\d{1,10})\}\r?$')

Warn = Callable[[str], None]


class Position(NamedTuple):
    member: int = 0  # where the gzip member starts; 0 in a plain file
    skip: int = 0  # unzipped bytes from there


class Piece(NamedTuple):
    member: int
    data: bytes
    whole: bool = True


def sealed(line: bytes) -> bytes:
    """With a checksum, by which the good lines of a damaged member are known."""
    body = line[:-2]
    return b'%s,"crc":%d}\n' % (body, zlib.crc32(body))


def is_gzip(file: BinaryIO) -> bool:
    file.seek(0)
    return file.read(2) == GZIP_MAGIC[:2]


def lines(file: BinaryIO, start: Position, warn: Warn) -> Iterator[tuple[Position, bytes]]:
    zipped = is_gzip(file)
    pieces = members(file, start.member, warn) if zipped else _plain(file, start.skip)
    member, at, rest = start.member, 0 if zipped else start.skip, b""
    for piece in pieces:
        if piece.member != member:
            member, at = piece.member, -len(rest)
        *whole, rest = (rest + piece.data).split(b"\n")
        if max(map(len, (*whole, rest))) > LONGEST_LINE:
            raise Failure(f"a line is longer than the limit of {LONGEST_LINE >> 20} MiB.")
        for line in whole:
            if at >= start.skip or member != start.member:
                yield Position(member, max(at, 0)), line
            at += len(line) + 1
    if rest.strip():
        yield Position(member, max(at, 0)), rest


def _plain(file: BinaryIO, offset: int) -> Iterator[Piece]:
    file.seek(offset)
    while data := file.read(16 * CHUNK):
        yield Piece(0, data)


def members(file: BinaryIO, offset: int, warn: Warn) -> Iterator[Piece]:
    while offset < (size := file.seek(0, 2)):
        file.seek(offset)
        inflater, held, released = zlib.decompressobj(GZIP), b"", False
        try:
            while not inflater.eof:
                raw = inflater.unconsumed_tail or file.read(CHUNK)
                data = inflater.decompress(raw, 16 * CHUNK)
                if not raw and not data:
                    break
                held += data
                if len(held) > MOST_HELD:
                    position = file.tell()
                    yield Piece(offset, held)
                    file.seek(position)
                    held, released = b"", True
        except zlib.error:
            pass
        if inflater.eof:
            end = file.tell() - len(inflater.unused_data)
            yield Piece(offset, held)
        else:
            following = next_member(file, offset + 1)
            end = size if following is None else following
            warn(
                "Its end is cut short."
                if following is None
                else f"A part from byte {offset:,} on is damaged, and left out."
            )
            yield Piece(offset, held[: held.rfind(b"\n") + 1] if released else _salvage(file, offset, end), False)
        offset = end


def next_member(file: BinaryIO, offset: int) -> int | None:
    while True:
        file.seek(offset)
        window = file.read(CHUNK + 1024)
        if not window:
            return None
        for found in re.finditer(re.escape(GZIP_MAGIC), window[: CHUNK + 2]):
            try:
                if zlib.decompressobj(GZIP).decompress(window[found.start() :], 8) == b'{"type":':
                    return offset + found.start()
            except zlib.error:
                continue
        offset += CHUNK


def _salvage(file: BinaryIO, start: int, end: int) -> bytes:
    """The lines up to the first that fails its checksum: damage can unzip to wrong numbers that look right."""
    file.seek(start)
    raw, inflater, data = file.read(min(end - start, MOST_HELD)), zlib.decompressobj(GZIP), bytearray()
    try:
        for at in range(0, len(raw), 64):  # a call that fails gives none of its output
            data += inflater.decompress(raw[at : at + 64])
            if len(data) > 2 * MOST_HELD:
                break
    except zlib.error:
        pass
    good = []
    for line in bytes(data).split(b"\n")[:-1]:
        checksum = _CHECKSUM.search(line[-24:])
        if not checksum or zlib.crc32(line[: -len(checksum[0])]) != int(checksum[1]):
            break
        good.append(line + b"\n")
    return b"".join(good)
