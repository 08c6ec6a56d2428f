"""The tables that a recording is exported as."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from gputui.events import Event
from gputui.model import Frame, GpuUse

GPU_FIELDS = (
    *("uuid", "name", "util", "sm_active", "tensor_active", "dram_active", "memory_used", "memory_total"),
    *("temperature", "power", "sm_clock"),
)
PROCESS_FIELDS = ("pid", "user", "job", "rank", "cpu", "rss", "command")
HOST_FIELDS = ("cpu", "ram_used", "ram_total")
EVENT_FIELDS = ("kind", "gpu", "pid", "seconds", "text")

Row = tuple[object, ...]


def _fields(value: object, names: Iterable[str]) -> Row:
    return tuple(getattr(value, name) for name in names)


def _gpus(message: object) -> Iterator[Row]:
    for gpu in message.gpus if isinstance(message, Frame) else ():
        # A late card's numbers belong to an earlier row.
        values = (gpu.uuid, gpu.name, *[None] * (len(GPU_FIELDS) - 2)) if gpu.stale_since else _fields(gpu, GPU_FIELDS)
        yield gpu.index, *values, gpu.error


def _processes(message: object) -> Iterator[Row]:
    for process in message.processes if isinstance(message, Frame) else ():
        uses: Iterable[GpuUse | None] = process.gpus or (None,)
        for use in uses:
            yield *((use.gpu, use.memory, use.share) if use else (None,) * 3), *_fields(process, PROCESS_FIELDS)


class Sheet(NamedTuple):
    """Its rows go on from `time` and `host`."""

    columns: tuple[str, ...]
    rows: Callable[[object], Iterable[Row]]


SHEETS = {
    "gpus": Sheet(("gpu", *GPU_FIELDS, "error"), _gpus),
    "processes": Sheet(("gpu", "gpu_memory", "gpu_share", *PROCESS_FIELDS), _processes),
    "hosts": Sheet(HOST_FIELDS, lambda found: [_fields(found, HOST_FIELDS)] if isinstance(found, Frame) else ()),
    "events": Sheet(EVENT_FIELDS, lambda found: [_fields(found, EVENT_FIELDS)] if isinstance(found, Event) else ()),
}
