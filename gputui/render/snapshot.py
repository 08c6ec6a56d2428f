"""What `--once` prints."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from gputui.model import Frame, Gpu, GpuUse, Process
from gputui.render.gpus import gpu_table, units_of
from gputui.render.header import header
from gputui.render.processes import no_processes, process_table
from gputui.render.spans import Line, wrap
from gputui.state import allocations, health
from gputui.state.process_rows import Listing, process_rows

GPU_KEYS = (
    *("index", "uuid", "name", "bus_id", "minor", "util", "sm_active", "tensor_active", "dram_active"),
    *("memory_used", "memory_total", "temperature", "power", "power_limit", "sm_clock", "clock_reasons"),
    *("error", "stale_since"),
)
MIG_KEYS = ("index", "uuid", "name", "memory_used", "memory_total")
HOST_KEYS = ("host", "time", "error", "driver", "cuda", "cpu", "ram_used", "ram_total", "job", "note")
PROCESS_KEYS = ("pid", "user", "command", "job", "rank", "cpu", "rss", "started", "origin", "armed")


def snapshot_lines(frame: Frame, width: int) -> list[Line]:
    top = [
        header(frame, None),
        *(wrap(frame.error or frame.note or "", width, "warn") if frame.error or frame.note else ()),
    ]
    if not frame.gpus:
        return top
    gpus = gpu_table(frame, units_of(frame), width)
    rows = process_rows(frame, Listing())
    processes = process_table(frame, rows, width)
    listed = [processes.heading(), *processes.lines()] if rows else [[(" " + no_processes(frame), "muted")]]
    return [*top, gpus.heading(), *gpus.lines(), [], *listed]


def snapshot_json(frames: Sequence[Frame]) -> dict[str, Any]:
    return {"version": 1, "hosts": [_host(frame) for frame in frames]}


def _picked(value: object, keys: Sequence[str]) -> dict[str, Any]:
    return {key: getattr(value, key) for key in keys}


def _host(frame: Frame) -> dict[str, Any]:
    on_gpus = [process for process in frame.processes if process.on_a_gpu]
    return _picked(frame, HOST_KEYS) | {
        "gpus": [_gpu(frame, gpu) for gpu in frame.gpus],
        "processes": [_process(process, use) for process in on_gpus for use in process.gpus or (None,)],
    }


def _gpu(frame: Frame, gpu: Gpu) -> dict[str, Any]:
    instances = [_picked(mig, MIG_KEYS) | {"free": health.is_free(frame, gpu, mig)} for mig in gpu.mig or ()]
    return _picked(gpu, GPU_KEYS) | {
        "memory_unattributed": health.unattributed_on(frame, gpu),
        "job": job.job if (job := allocations.holder(frame, gpu)) else None,
        "free": health.is_free(frame, gpu),
        "throttled": None if gpu.clock_reasons is None else health.is_throttled(gpu),
        "mig": None if gpu.mig is None else instances,
    }


def _process(process: Process, use: GpuUse | None) -> dict[str, Any]:
    return _picked(process, PROCESS_KEYS) | {
        "gpu": use.gpu if use else None,
        "mig": use.mig if use else None,
        "gpu_memory": use.memory if use else None,
        "gpu_share": use.share if use else None,
        "torch": asdict(use.torch) if use and use.torch else None,
    }
