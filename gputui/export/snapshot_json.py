"""What `--once --json` prints."""

from collections.abc import Sequence
from typing import Any

from gputui.gpu import health
from gputui.model.frame import Frame, Gpu, GpuUse, MigInstance, Process
from gputui.model.metrics import (
    GPU_METRICS,
    HOST_METRICS,
    PROCESS_METRICS,
    USE_METRICS,
    Metric,
    Output,
    shown_in,
    values,
)
from gputui.model.process_rows import Chosen
from gputui.slurm import allocations


def snapshot_json(frames: Sequence[Frame], chosen: Chosen) -> dict[str, Any]:
    return {"version": 1, "hosts": [_host(frame, chosen) for frame in frames]}


def _fields(owner: object, *names: str) -> dict[str, Any]:
    return {name: getattr(owner, name) for name in names}


def _metrics(owner: object | None, table: Sequence[Metric]) -> dict[str, Any]:
    return values(shown_in(Output.JSON, table), owner)


def _host(frame: Frame, chosen: Chosen) -> dict[str, Any]:
    on_gpus = [process for process in chosen.among(frame) if process.on_a_gpu]
    return {
        **_fields(frame, "host", "time", "error", "driver", "cuda"),
        **_metrics(frame, HOST_METRICS),
        **_fields(frame, "job", "note"),
        "gpus": [_gpu(frame, gpu) for gpu in frame.gpus],
        "processes": [_process(process, use) for process in on_gpus for use in process.gpus or (None,)],
    }


def _gpu(frame: Frame, gpu: Gpu) -> dict[str, Any]:
    holder = allocations.holder(frame, gpu)
    return {
        **_fields(gpu, "index", "uuid", "name", "bus_id", "minor"),
        **_metrics(gpu, GPU_METRICS),
        **_fields(gpu, "shares_memory", "clock_reasons", "error", "stale_since"),
        "memory_unattributed": health.unattributed_on(frame, gpu),
        "job": holder.job if holder else None,
        "free": health.is_free(frame, gpu),
        "throttled": None if gpu.clock_reasons is None else health.is_throttled(gpu),
        "mig": None if gpu.mig is None else [_instance(frame, gpu, mig) for mig in gpu.mig],
    }


def _instance(frame: Frame, gpu: Gpu, mig: MigInstance) -> dict[str, Any]:
    return {
        **_fields(mig, "index", "uuid", "name", "memory_used", "memory_total"),
        "free": health.is_free(frame, gpu, mig),
    }


def _process(process: Process, use: GpuUse | None) -> dict[str, Any]:
    memory = use.torch if use else None
    return {
        **_fields(process, "pid", "user", "command", "job", "rank"),
        **_metrics(process, PROCESS_METRICS),
        **_fields(process, "started", "origin", "armed"),
        "gpu": use.gpu if use else None,
        "mig": use.mig if use else None,
        **_metrics(use, USE_METRICS),
        "torch": _fields(memory, "ordinal", "allocated", "reserved", "peak") if memory else None,
        "torch_stale_since": memory.stale_since if memory else None,
    }
