"""A record is a length, its checksum, the data, and the data's checksum."""

import struct

from google_crc32c import value as crc32c

HEAD, FOOT = 12, 4
MASK_DELTA = 0xA282EAD8


def masked(crc: int) -> int:
    return ((crc >> 15 | crc << 17) + MASK_DELTA) & 0xFFFFFFFF


def checksum(data: bytes) -> bytes:
    return struct.pack("<I", masked(crc32c(data)))


def record(data: bytes) -> bytes:
    length = struct.pack("<Q", len(data))
    return length + checksum(length) + data + checksum(data)
