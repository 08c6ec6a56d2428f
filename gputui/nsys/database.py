"""Summarizes a capture from nsys's SQLite export, which needs no nsys."""

import os
import re
import sqlite3
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import NamedTuple
from urllib.parse import quote

from gputui.model.captures import CaptureSummary, Timeline, Total
from gputui.nsys import kernels
from gputui.nsys.program import NO_IMPORTER, Nsys
from gputui.nsys.reports import EXPORT, RAW_STREAM, REPORTS
from gputui.nsys.timeline import TimelineBuilder
from gputui.system import averages
from gputui.system.errors import Failure

MOST_ROWS = 2000
KERNEL = "CUPTI_ACTIVITY_KIND_KERNEL"
MEMCPY = "CUPTI_ACTIVITY_KIND_MEMCPY"
MEMSET = "CUPTI_ACTIVITY_KIND_MEMSET"
RUNTIME = "CUPTI_ACTIVITY_KIND_RUNTIME"
GRAPH = "CUPTI_ACTIVITY_KIND_GRAPH_TRACE"
OS_RUNTIME_CLASS = 27
NVTX_RANGES = "(59, 60, 70, 71)"  # event types
NVTX_DOMAIN = 75
WORK = (KERNEL, MEMCPY, MEMSET, GRAPH)
FROM_KERNEL, FROM_GRAPH = WORK.index(KERNEL), WORK.index(GRAPH)
COPY_KINDS = {
    0: "Unknown",
    1: "Host-to-Device",
    2: "Device-to-Host",
    3: "Host-to-Array",
    4: "Array-to-Host",
    5: "Array-to-Array",
    6: "Array-to-Device",
    7: "Device-to-Array",
    8: "Device-to-Device",
    9: "Host-to-Host",
    10: "Peer-to-Peer",
    11: "Unified Host-to-Device",
    12: "Unified Device-to-Host",
    13: "Unified Device-to-Device",
}
# A globalPid has the PID in these bits, and zeros below it, where a query puts the process's number for the device.
PID_SHIFT, PID_MASK = 24, 0xFFFFFF


def summarize(host: str, path: str, nsys: Callable[[], Nsys]) -> CaptureSummary:
    path = _find(os.path.abspath(os.path.expanduser(path)))
    stem, suffix = os.path.splitext(path)
    if suffix == RAW_STREAM:
        raise Failure(NO_IMPORTER.format(path=path))
    if suffix.lower() not in REPORTS:
        return _read(host, path, path)
    export = stem + EXPORT
    if os.path.isfile(export) and os.path.getmtime(export) >= os.path.getmtime(path):
        try:
            return _read(host, export, path)
        except Failure:
            pass  # an export that was cut short; the report itself may be sound
    with tempfile.TemporaryDirectory() as private:
        exporter = nsys()
        try:
            exporter.export(path, f"{private}/export.sqlite")
        except Failure as failure:
            raise Failure(
                f"{path} is damaged or from a newer nsys, or {tempfile.gettempdir()} is full. {failure}"
            ) from None
        return _read(host, f"{private}/export.sqlite", path)


def _find(path: str) -> str:
    for suffix in ("", *REPORTS, EXPORT):
        if os.path.isfile(path + suffix):
            return path + suffix
    raise Failure(f"There is no report {path}.")


def _read(host: str, path: str, report: str) -> CaptureSummary:
    try:
        with closing(sqlite3.connect(f"file:{quote(os.fsencode(path))}?mode=ro&immutable=1", uri=True)) as connection:
            connection.text_factory = lambda raw: raw.decode(errors="replace")
            connection.execute("PRAGMA threads = 2")  # for sorting
            return Export(connection).summary(host, report)
    except (sqlite3.Error, TypeError, ValueError, OverflowError) as error:
        raise Failure(f"{path} is damaged, or is no nsys report (.nsys-rep, .qdrep or .sqlite): {error}.") from None


class _Activity(NamedTuple):
    timelines: tuple[Timeline, ...] = ()
    graph_time: int = 0
    median_kernel: int | None = None
    merged: bool = False  # processes whose cards are unknown share a timeline


class Export:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._query = connection.execute
        self._tables = {name for (name,) in self._query("SELECT name FROM sqlite_master WHERE type = 'table'")}
        if "StringIds" not in self._tables:
            raise ValueError("it lacks nsys's tables")

    def _has(self, table: str, *columns: str) -> bool:
        return set(columns) <= {row[1] for row in self._query(f"PRAGMA table_info({table})")}

    def _text(self, number: int) -> str:
        row = self._query("SELECT value FROM StringIds WHERE id = ?", (number,)).fetchone()
        return str(row[0]) if row else "?"

    def _totals(
        self, table: str, source: str, key: str, name: Callable[..., str], value: str = "end - start", where: str = "1"
    ) -> Iterator[Total]:
        if source in self._tables:
            figures = f"count(*), sum({value}), min({value}), max({value})"
            query = f"SELECT {key}, {figures} FROM {source} WHERE {where} GROUP BY 1 ORDER BY 3 DESC LIMIT {MOST_ROWS}"
            for found, *numbers in self._query(query).fetchall():
                yield Total(table, name(found), *(int(number or 0) for number in numbers))

    def _all_totals(self) -> Iterator[Total]:
        copies = dict(COPY_KINDS)
        if self._has("ENUM_CUDA_MEMCPY_OPER", "id", "label"):
            copies.update(self._query("SELECT id, label FROM ENUM_CUDA_MEMCPY_OPER WHERE label IS NOT NULL"))
        yield from self._totals("cuda_api", RUNTIME, "nameId", lambda key: re.sub(r"_v\d{4}$", "", self._text(key)))
        yield from self._totals("kernels", KERNEL, "demangledName", self._text)
        for table, value in (("memory_time", "end - start"), ("memory_size", "bytes")):
            yield from self._totals(
                table, MEMCPY, "copyKind", lambda key: f"[CUDA memcpy {copies.get(key, key)}]", value
            )
            yield from self._totals(table, MEMSET, "'[CUDA memset]'", str, value)
        yield from self._totals(
            "os_runtime", "OSRT_API", "nameId", self._text, where=f"eventClass = {OS_RUNTIME_CLASS}"
        )
        if "NVTX_EVENTS" in self._tables:
            yield from self._nvtx_totals()

    def _nvtx_totals(self) -> Iterator[Total]:
        text = "coalesce((SELECT value FROM StringIds WHERE id = textId), text, '')"
        domains = dict(self._query(f"SELECT domainId, {text} || ':' FROM NVTX_EVENTS WHERE eventType = {NVTX_DOMAIN}"))

        def with_domain(key: str) -> str:
            domain, _, name = key.partition(" ")
            return f"{domains.get(int(domain), '')}{name}"

        # A range that is still open lasts to the last event, as nsys counts it.
        (last,) = self._query("SELECT max(max(start), coalesce(max(end), 0)) FROM NVTX_EVENTS").fetchone()
        length = f"coalesce(end, {int(last or 0)}) - start"
        key = f"coalesce(domainId, 0) || ' ' || {text}"
        return self._totals("nvtx", "NVTX_EVENTS", key, with_domain, length, f"eventType IN {NVTX_RANGES}")

    def _window(self) -> int:
        ends = [f"SELECT max(end) FROM {table}" for table in WORK if table in self._tables]
        if "ANALYSIS_DETAILS" in self._tables:
            ends.append("SELECT max(duration) FROM ANALYSIS_DETAILS")
        return max((int(self._query(query).fetchone()[0] or 0) for query in ends), default=0)

    def _cards(self) -> dict[tuple[int, int], int]:
        """The card behind each PID and CUDA ordinal. Ranks that see one card each all call it 0."""
        if not self._has("TARGET_INFO_CUDA_DEVICE", "pid", "cudaId", "gpuId"):
            return {}
        numbers = {}
        if self._has("TARGET_INFO_GPU", "id", "busLocation"):
            # nsys's own ids are in no order that users know, and nvidia-smi's is that of the bus.
            ids = [card for (card,) in self._query("SELECT id FROM TARGET_INFO_GPU ORDER BY lower(busLocation), id")]
            numbers = dict(zip(ids, sorted(ids), strict=True))
        rows = self._query("SELECT pid, cudaId, gpuId FROM TARGET_INFO_CUDA_DEVICE WHERE gpuId IS NOT NULL")
        return {(pid, ordinal): numbers.get(card, card) for pid, ordinal, card in rows}

    def _work(self) -> Iterable[tuple[int, int, int, int]]:
        """Start, end, PID and ordinal as one number, and the table's place in WORK; in order of the start."""
        queries = []
        for place, table in enumerate(WORK):
            if table in self._tables:
                process = "coalesce(globalPid, 0)" if self._has(table, "globalPid") else "0"
                device = f"({process} & {PID_MASK << PID_SHIFT}) | deviceId"
                queries.append(f"SELECT max(start, 0), end, {device}, {place} FROM {table}")
        return self._query(f"{' UNION ALL '.join(queries)} ORDER BY 1") if queries else ()

    def _activity(self, window: int) -> _Activity:
        cards = self._cards()
        by_card: dict[int, TimelineBuilder] = {}
        by_device: dict[int, TimelineBuilder] = {}
        unmapped: Counter[int] = Counter()  # processes, by ordinal
        kernel_lengths: defaultdict[int, int] = defaultdict(int)  # quicker than a Counter
        graph_time = 0
        for start, end, device, source in self._work():
            builder = by_device.get(device)
            if builder is None:
                pid, ordinal = divmod(device, 1 << PID_SHIFT)
                if (pid, ordinal) not in cards:
                    unmapped[ordinal] += 1
                builder = by_card.setdefault(cards.get((pid, ordinal), ordinal), TimelineBuilder(window))
                by_device[device] = builder
            builder.add(start, end)
            if source == FROM_KERNEL:
                kernel_lengths[end - start] += 1
            elif source == FROM_GRAPH:
                graph_time += end - start
        median = averages.percentile(kernel_lengths, 50)
        return _Activity(
            timelines=tuple(builder.finish(int(gpu)) for gpu, builder in sorted(by_card.items())),
            graph_time=graph_time,
            median_kernel=None if median is None else int(median),  # SQLite's columns hold any type
            merged=any(processes > 1 for processes in unmapped.values()),
        )

    def summary(self, host: str, report: str) -> CaptureSummary:
        totals = tuple(self._all_totals())
        window = self._window()
        activity = self._activity(window) if window else _Activity()
        split = _split_by_kind(totals, activity.graph_time)
        return CaptureSummary(
            host,
            round(time.time(), 3),
            report,
            window,
            totals,
            activity.timelines,
            split,
            activity.median_kernel,
            activity.merged,
        )


def _split_by_kind(totals: Iterable[Total], graph_time: int) -> dict[str, float]:
    """Shares of the GPUs' working time, the largest first."""
    times = Counter({kernels.GRAPHS: graph_time})
    for row in totals:
        if row.table == "kernels":
            times[kernels.kind_of(row.name)] += row.total
        elif row.table == "memory_time":
            times[kernels.COPIES] += row.total
    return {kind: round(100 * spent / times.total(), 2) for kind, spent in times.most_common() if spent > 0}
