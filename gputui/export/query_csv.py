"""nvidia-smi's `--query-gpu`, `--query-compute-apps` and `-L`."""

import difflib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from gputui.export.query import ACTIVE, ENABLED, YES, Format, Values, mebibytes, process_name
from gputui.gpu.health import CLOCK_REASONS
from gputui.model.frame import LOST, Frame, Gpu, GpuUse, Process
from gputui.system import formats
from gputui.system.errors import UsageError
from gputui.system.text import clean


class Row(NamedTuple):
    frame: Frame
    gpu: Gpu
    values: Values | str  # or why there are none
    process: Process = Process(0)
    use: GpuUse = GpuUse(0)


class Field(NamedTuple):
    names: tuple[str, ...]  # the first is the heading's
    read: Callable[[Row], Any]
    unit: str = ""
    show: Format = str
    group: str | None = None  # of readings


def _known(names: str, read: Callable[[Row], Any], unit: str = "", show: Format = str) -> Field:
    return Field(tuple(names.split()), read, unit, show)


def _reading(names: str, key: str, unit: str = "", show: Format | None = None) -> Field:
    def read(row: Row) -> Any:
        return None if isinstance(row.values, str) else row.values.get(key)

    return Field(tuple(names.split()), read, unit, show or SHOWN_IN.get(unit, str), key.partition(".")[0])


def _timestamp(row: Row) -> str:
    return f"{formats.clock(row.frame.time, '%Y/%m/%d %H:%M:%S')}.{round(row.frame.time % 1 * 1000):03}"


def _bus_part(at: int, digits: int) -> Callable[[Row], str | None]:
    return lambda row: row.gpu.bus_id and f"0x{row.gpu.bus_id.replace('.', ':').split(':')[at][-digits:]}"


def _reasons(row: Row) -> str | None:
    active = row.gpu.clock_reasons
    return None if active is None else f"0x{sum(bit for bit, name in CLOCK_REASONS.items() if name in active):016X}"


WHOLE: Format = "{:.0f}".format
SHOWN_IN: dict[str, Format] = {"MiB": mebibytes, "W": "{:.2f}".format, "us": lambda seconds: f"{seconds * 1e6:.0f}"}
SHOWN_IN |= dict.fromkeys(("%", "MHz"), WHOLE)
REASONS = {
    "gpu_idle": "idle",
    "applications_clocks_setting": "application_clocks",
    "sw_power_cap": "sw_power_cap",
    "hw_slowdown": "hw_slowdown",
    "hw_thermal_slowdown": "hw_thermal",
    "hw_power_brake_slowdown": "hw_power_brake",
    "sw_thermal_slowdown": "sw_thermal",
    "sync_boost": "sync_boost",
}
COUNTERS = ("sw_power_cap", "sync_boost", "sw_thermal_slowdown", "hw_thermal_slowdown", "hw_power_brake_slowdown")
CLOCKS = {"graphics": "gr", "sm": "sm", "memory": "mem", "video": "video"}
POWERS = {
    "draw.average": "average",
    "draw.instant": "instant",
    "limit": "requested",
    "default_limit": "default",
    "min_limit": "min",
    "max_limit": "max",
}

GPU_FIELDS = (
    _known("timestamp", _timestamp),
    _known("driver_version", lambda row: row.frame.driver),
    _known("count", lambda row: len(row.frame.gpus)),
    _known("index", lambda row: row.gpu.index),
    _known("name gpu_name", lambda row: row.gpu.name),
    _known("uuid gpu_uuid", lambda row: row.gpu.uuid),
    _known("pci.bus_id gpu_bus_id", lambda row: row.gpu.bus_id),
    _known("pci.domain", _bus_part(0, 4)),
    _known("pci.bus", _bus_part(1, 2)),
    _known("pci.device", _bus_part(2, 2)),
    _known("clocks_event_reasons.active clocks_throttle_reasons.active", _reasons),
    _reading("serial gpu_serial", "board.serial"),
    _reading("vbios_version", "board.vbios"),
    _reading("compute_cap", "board.capability"),
    _reading("persistence_mode", "board.persistence", show=ENABLED),
    _reading("mig.mode.current", "board.mig", show=ENABLED),
    _reading("mig.mode.pending", "board.mig_pending", show=ENABLED),
    _reading("fan.speed", "board.fan", "%"),
    _reading("pcie.link.gen.current", "link.generation"),
    _reading("pcie.link.gen.max", "link.max_generation"),
    _reading("pcie.link.width.current", "link.width"),
    _reading("pcie.link.width.max", "link.max_width"),
    _reading("pstate", "performance.state"),
    _reading("compute_mode", "compute.mode"),
    *(
        _reading(f"clocks_event_reasons.{name} clocks_throttle_reasons.{name}", f"performance.{key}", show=ACTIVE)
        for name, key in REASONS.items()
    ),
    *(
        _reading(f"clocks_event_reasons_counters.{name}", f"performance.held.{REASONS[name]}", "us")
        for name in COUNTERS
    ),
    *(_reading(f"memory.{name}", f"memory.{name}", "MiB") for name in ("total", "reserved", "used", "free")),
    *(_reading(f"protected_memory.{name}", f"memory.protected_{name}", "MiB") for name in ("total", "used", "free")),
    *(
        _reading(f"utilization.{name}", f"utilization.{name}", "%")
        for name in ("gpu", "memory", "encoder", "decoder", "jpeg", "ofa")
    ),
    _reading("ecc.mode.current", "ecc.mode", show=ENABLED),
    _reading("ecc.mode.pending", "ecc.mode_pending", show=ENABLED),
    *(
        _reading(f"ecc.errors.{word}.{period}.{place}", f"ecc.{period}.{prefix}{kind}")
        for word, kind in (("corrected", "correctable"), ("uncorrected", "uncorrectable"))
        for period in ("volatile", "aggregate")
        for place, prefix in (("total", ""), ("dram", "dram_"), ("device_memory", "dram_"), ("sram", "sram_"))
    ),
    _reading("remapped_rows.correctable remapped_rows.sbe", "ecc.remapped_correctable"),
    _reading("remapped_rows.uncorrectable remapped_rows.dbe", "ecc.remapped_uncorrectable"),
    _reading("remapped_rows.pending", "ecc.remap_pending", show=YES),
    _reading("remapped_rows.failure", "ecc.remap_failed", show=YES),
    _reading("temperature.gpu", "temperature.gpu"),
    _reading("temperature.gpu.tlimit", "temperature.margin"),
    _reading("temperature.memory", "temperature.memory"),
    _reading("power.draw", "power.usage", "W"),
    _reading("enforced.power.limit", "power.gpu.limit", "W"),
    _reading("module.enforced.power.limit", "power.module.limit", "W"),
    *(_reading(f"power.{name}", f"power.gpu.{key}", "W") for name, key in POWERS.items()),
    *(_reading(f"module.power.{name}", f"power.module.{key}", "W") for name, key in POWERS.items()),
    *(_reading(f"clocks.current.{name} clocks.{short}", f"clock.{name}", "MHz") for name, short in CLOCKS.items()),
    *(
        _reading(f"clocks.{kind}.{name} clocks.{kind}.{CLOCKS[name]}", f"clock.{key}.{name}", "MHz")
        for kind, key in (("applications", "application"), ("default_applications", "default"), ("max", "max"))
        for name in ("graphics", "memory", *["sm"] * (kind == "max"))
    ),
)

APP_FIELDS = (
    _known("timestamp", _timestamp),
    _known("gpu_name", lambda row: row.gpu.name),
    _known("gpu_bus_id", lambda row: row.gpu.bus_id),
    _reading("gpu_serial", "board.serial"),
    _known("gpu_uuid", lambda row: row.gpu.uuid),
    _known("pid", lambda row: row.process.pid),
    _known("process_name name", lambda row: process_name(row.process) or "[Not Found]"),
    _known("used_gpu_memory used_memory", lambda row: row.use.memory, "MiB", mebibytes),
)


def chosen_fields(names: Iterable[str], table: Sequence[Field], flag: str) -> list[Field]:
    by_name = {name.lower(): field for field in table for name in field.names}
    for name in names:
        if name.lower() not in by_name:
            alike = difflib.get_close_matches(name.lower(), by_name, 1, 0.8)
            hint = f"Did you mean {alike[0]}?" if alike else f"`gputui --help-{flag}` lists those that gputui has."
            raise UsageError(f'Field "{name}" is not a valid field to query. {hint}')
    return [by_name[name.lower()] for name in names]


def field_list(table: Sequence[Field]) -> str:
    return "".join(" or ".join(f'"{name}"' for name in dict.fromkeys(field.names)) + "\n" for field in table)


def heading(fields: Sequence[Field]) -> str:
    return ", ".join(field.names[0] + (f" [{field.unit}]" if field.unit else "") for field in fields) + "\n"


def gpu_rows(frame: Frame, cards: Sequence[tuple[Gpu, Values | str]]) -> Iterator[Row]:
    return (Row(frame, gpu, values) for gpu, values in cards)


def app_rows(frame: Frame, cards: Sequence[tuple[Gpu, Values | str]]) -> Iterator[Row]:
    for gpu, values in cards:
        for process in frame.processes:
            uses = (use for use in process.gpus if use.gpu == gpu.index and use.kind != "G")
            yield from (Row(frame, gpu, values, process, use) for use in uses if process.origin != "device")


def csv_text(rows: Iterable[Row], fields: Sequence[Field], units: bool) -> str:
    def cell(row: Row, field: Field) -> str:
        value = field.read(row)
        if value is None:
            if isinstance(row.values, str):
                return "[GPU is lost]" if row.gpu.error == LOST else "[Unknown Error]"
            return "N/A" if field.names[0] == "temperature.memory" else "[N/A]"  # as nvidia-smi has it
        return clean(field.show(value)) + (f" {field.unit}" if units and field.unit else "")

    return "".join(", ".join(cell(row, field) for field in fields) + "\n" for row in rows)


def listing(gpus: Iterable[Gpu]) -> str:
    lines = []
    for gpu in gpus:
        lines.append(
            f"GPU {gpu.index}: {gpu.name or gpu.error or formats.UNKNOWN} (UUID: {gpu.uuid or formats.UNKNOWN})"
        )
        for mig in gpu.mig or ():
            profile = (mig.name or "").rpartition("MIG ")[2]
            lines.append(f"  MIG {profile:<11} Device {mig.index:2}: (UUID: {mig.uuid})")
    return "".join(clean(line) + "\n" for line in lines)
