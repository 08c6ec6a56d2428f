"""Reads what the hook of `gputui run` reports from inside a job."""

import json
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from gputui.collect import procfs
from gputui.model import Gpu, GpuUse, TorchMemory
from gputui.state import cuda_order

REPORT_NAME = "gputui-torch"
SEARCH_EVERY = 5.0
TOO_OLD = 30.0  # the hook's thread needs the GIL, which a hung job may never let go


class Report(NamedTuple):
    visible: str | None
    devices: list[tuple[str, TorchMemory]]  # each with its UUID, which older releases of torch do not give


class Reports:
    def __init__(self) -> None:
        self._paths: dict[int, tuple[float, str | None]] = {}

    def read(self, pids: Sequence[int]) -> dict[int, Report]:
        now = time.monotonic()
        known = {pid: self._paths.get(pid, (0.0, None)) for pid in pids}
        self._paths = {
            pid: (due, path) if now < due or (path and _is_report(path)) else (now + SEARCH_EVERY, _search(pid))
            for pid, (due, path) in known.items()
        }
        paths = {pid: path for pid, (_, path) in self._paths.items() if path and _is_report(path)}
        return {pid: report for pid, path in paths.items() if (report := parse(procfs.read(path) or b""))}


def _is_report(path: str) -> bool:
    return REPORT_NAME in (procfs.link(path) or "")


def _search(pid: int) -> str | None:
    """A forked child has its parent's report open too."""
    mine = f'{{"pid": {procfs.inner_pid(pid)},'.encode()
    paths = (path for path, target in procfs.open_files(pid).items() if REPORT_NAME in target)
    return next((path for path in paths if (procfs.read(path) or b"").startswith(mine)), None)


def parse(raw: bytes) -> Report | None:
    try:
        report = json.loads(raw)
        devices = [
            (str(uuid), TorchMemory(int(ordinal), int(allocated), int(reserved), int(peak)))
            for ordinal, uuid, allocated, reserved, peak in report["devices"]
        ]
        visible = None if report["visible"] is None else str(report["visible"])
        return Report(visible, devices) if time.time() - report["time"] < TOO_OLD else None
    except (ValueError, TypeError, LookupError, OverflowError):
        return None


def with_torch(uses: Sequence[GpuUse], report: Report, gpus: Sequence[Gpu]) -> list[GpuUse]:
    """Also adds the cards that the driver's list misses, as it does in a container."""
    by_unit = {(use.gpu, use.mig): use for use in uses}
    for uuid, memory in report.devices:
        units = [unit for kind in ("GPU-", "MIG-") if uuid for unit in cuda_order.visible_units(gpus, kind + uuid)]
        places = [
            (unit.gpu.index, unit.mig.index if unit.mig else None) for unit in units if unit.mig or not unit.gpu.mig
        ]
        if not places and len(uses) == len(report.devices) == 1:
            places = list(by_unit)
        if not places and cuda_order.indices_are_certain(gpus, {}):
            counted = cuda_order.visible_units(gpus, report.visible)[memory.ordinal :][:1]
            places = [(unit.gpu.index, None) for unit in counted if (unit.gpu.index, None) in by_unit]
        for place in places[:1]:
            by_unit[place] = replace(by_unit.get(place) or GpuUse(*place), torch=memory)
    return list(by_unit.values())
