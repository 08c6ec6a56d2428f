"""Time and memory by line as JSON."""

from dataclasses import asdict
from typing import Any

from gputui.export.stacks_json import call_json
from gputui.model.probe import DeviceMemory, Kernel, LineMemory, Lines, LineTime, Memory, Operation


def lines_json(lines: Lines) -> dict[str, Any]:
    return {
        **_about(lines),
        "steps": lines.steps,
        "step_time": lines.step_time,
        "gpu_idle": lines.gpu_idle,
        "card": lines.card,
        "peak_tflops": lines.peak_tflops,
        "peak_bandwidth": lines.peak_bandwidth,
        "lines": [_line_time(own.time) | {"inside": list(map(_line_time, own.inside))} for own in lines.lines],
        "kernels": list(map(_kernel, lines.kernels)),
    }


def memory_json(memory: Memory) -> dict[str, Any]:
    return {**_about(memory), "devices": list(map(_device, memory.devices))}


def _about(measured: Lines | Memory) -> dict[str, Any]:
    return {
        "version": 1,
        "host": measured.host,
        "time": measured.time,
        "pid": measured.pid,
        "rank": measured.rank,
        "seconds": measured.seconds,
        "notes": list(measured.notes),
    }


def _line_time(line: LineTime) -> dict[str, Any]:
    return {
        **call_json(line.call),
        "gpu": line.gpu,
        "host": line.host,
        "idle": line.idle,
        "backward": line.backward,
        **asdict(line.rate),
        "operations": list(map(_operation, line.operations)),
    }


def _operation(operation: Operation) -> dict[str, Any]:
    fields = asdict(operation)
    rate = fields.pop("rate")
    return {**fields, **rate}


def _kernel(kernel: Kernel) -> dict[str, Any]:
    return {
        "name": kernel.name,
        "calls": kernel.calls,
        "seconds": kernel.seconds,
        "share": kernel.share,
        "location": kernel.call and call_json(kernel.call),
    }


def _device(device: DeviceMemory) -> dict[str, Any]:
    return {
        "ordinal": device.ordinal,
        "gpu": device.gpu,
        "total": device.total,
        "allocated": device.allocated,
        "peak": device.peak,
        "reserved": device.reserved,
        "kinds": {
            "parameters": device.parameters,
            "gradients": device.gradients,
            "optimizer": device.optimizer,
            "other": device.other,
        },
        "cache": device.cache,
        "fragments": device.fragments,
        "context": device.context,
        "untraced": device.untraced,
        "growth": device.growth,
        "lines": [_line_memory(own.memory) | {"inside": list(map(_line_memory, own.inside))} for own in device.lines],
    }


def _line_memory(line: LineMemory) -> dict[str, Any]:
    return {**call_json(line.call), "bytes": line.bytes, "before_backward": line.before_backward, "growth": line.growth}
