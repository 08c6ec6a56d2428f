"""Writes scalars as TensorBoard's records."""

import struct
from collections.abc import Mapping

from gputui.scalars.framing import record


def _varint(number: int) -> bytes:
    number &= 2**64 - 1
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes((*encoded, number))


def _nested(field: int, data: bytes) -> bytes:
    return bytes((field << 3 | 2,)) + _varint(len(data)) + data


def opening(time: float) -> bytes:
    return record(b"\x09" + struct.pack("<d", time) + _nested(3, b"brain.Event:2"))


def scalars(time: float, step: int, values: Mapping[str, float]) -> bytes:
    entries = (
        _nested(1, _nested(1, tag.encode()) + b"\x15" + struct.pack("<f", value)) for tag, value in values.items()
    )
    return record(b"\x09" + struct.pack("<d", time) + b"\x10" + _varint(step) + _nested(5, b"".join(entries)))
