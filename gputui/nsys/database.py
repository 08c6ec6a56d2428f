"""Summarizes a capture from nsys's SQLite export, which needs no nsys."""

import heapq
import os
import re
import sqlite3
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from urllib.parse import quote

from gputui.model.captures import CaptureSummary, IdleGap, Timeline, Total
from gputui.nsys import kernels
from gputui.nsys.program import NO_IMPORTER, Nsys
from gputui.system import averages
from gputui.system.errors import Failure

SLICES = 400
GAPS = 3
MOST_ROWS = 2000
KERNEL, MEMCPY, MEMSET = (f"CUPTI_ACTIVITY_KIND_{name}" for name in ("KERNEL", "MEMCPY", "MEMSET"))
RUNTIME, GRAPH = "CUPTI_ACTIVITY_KIND_RUNTIME", "CUPTI_ACTIVITY_KIND_GRAPH_TRACE"
OS_RUNTIME_CLASS = 27
NVTX_RANGES, NVTX_DOMAIN = "(59, 60, 70, 71)", 75
WORK = (KERNEL, MEMCPY, MEMSET, GRAPH)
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
    path = os.path.abspath(os.path.expanduser(path))
    path = next((path + end for end in ("", ".nsys-rep", ".qdrep", ".sqlite") if os.path.isfile(path + end)), path)
    stem, ending = os.path.splitext(path)
    if not os.path.isfile(path):
        raise Failure(f"There is no report {path}.")
    if ending == ".qdstrm":
        raise Failure(NO_IMPORTER.format(path=path))
    if ending.lower() not in (".nsys-rep", ".qdrep"):
        return _read(host, path, path)
    if os.path.isfile(stem + ".sqlite") and os.path.getmtime(stem + ".sqlite") >= os.path.getmtime(path):
        try:
            return _read(host, stem + ".sqlite", path)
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


def _read(host: str, path: str, report: str) -> CaptureSummary:
    try:
        with closing(sqlite3.connect(f"file:{quote(os.fsencode(path))}?mode=ro&immutable=1", uri=True)) as connection:
            connection.text_factory = lambda raw: raw.decode(errors="replace")
            connection.execute("PRAGMA threads = 2")  # for sorting
            return Export(connection).summary(host, report)
    except (sqlite3.Error, TypeError, ValueError, OverflowError) as error:
        raise Failure(f"{path} is damaged, or is no nsys report (.nsys-rep, .qdrep or .sqlite): {error}.") from None


class _Sweep:
    """One GPU's work, taken in order of its start."""

    def __init__(self, window: int) -> None:
        self.opened = self.closed = -1  # the stretch of work that is still open
        self._window = window
        self._busy, self._edge = [0], window // SLICES  # the slices so far, and where the last of them ends
        self._gaps = [(0, 0)] * GAPS

    def next_stretch(self, start: int) -> None:
        at, closed, self.opened = self.opened, self.closed, start
        if closed < 0:
            return
        if start - closed > self._gaps[0][0]:
            heapq.heapreplace(self._gaps, (start - closed, closed))
        while closed > self._edge and len(self._busy) < SLICES:
            if at < self._edge:
                self._busy[-1] += self._edge - at
                at = self._edge
            self._busy.append(0)
            self._edge = self._window * len(self._busy) // SLICES
        self._busy[-1] += closed - at

    def timeline(self, gpu: int) -> Timeline:
        self.next_stretch(self.closed)
        course = [100 * busy * SLICES / self._window for busy in self._busy] + [0.0] * (SLICES - len(self._busy))
        gaps = tuple(IdleGap(at, length) for length, at in sorted(self._gaps, reverse=True) if length)
        return Timeline(gpu, round(sum(course) / SLICES, 2), tuple(map(round, course)), gaps)


class Export:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._ask = connection.execute
        self._tables = {name for (name,) in self._ask("SELECT name FROM sqlite_master WHERE type = 'table'")}
        if "StringIds" not in self._tables:
            raise ValueError("it lacks nsys's tables")

    def _has(self, table: str, *columns: str) -> bool:
        return set(columns) <= {row[1] for row in self._ask(f"PRAGMA table_info({table})")}

    def _text(self, number: int) -> str:
        return str((self._ask("SELECT value FROM StringIds WHERE id = ?", (number,)).fetchone() or ["?"])[0])

    def _totals(
        self, table: str, source: str, key: str, name: Callable[..., str], value: str = "end - start", where: str = "1"
    ) -> Iterator[Total]:
        if source in self._tables:
            figures = f"count(*), sum({value}), min({value}), max({value})"
            query = f"SELECT {key}, {figures} FROM {source} WHERE {where} GROUP BY 1 ORDER BY 3 DESC LIMIT {MOST_ROWS}"
            for found, *numbers in self._ask(query).fetchall():
                yield Total(table, name(found), *(int(number or 0) for number in numbers))

    def _all_totals(self) -> Iterator[Total]:
        copies = dict(COPY_KINDS)
        if self._has("ENUM_CUDA_MEMCPY_OPER", "id", "label"):
            copies.update(self._ask("SELECT id, label FROM ENUM_CUDA_MEMCPY_OPER WHERE label IS NOT NULL"))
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
            # A range that is still open lasts to the last event, as nsys counts it.
            (last,) = self._ask("SELECT max(max(start), coalesce(max(end), 0)) FROM NVTX_EVENTS").fetchone()
            text = "coalesce((SELECT value FROM StringIds WHERE id = textId), text, '')"
            domains = dict(
                self._ask(f"SELECT domainId, {text} || ':' FROM NVTX_EVENTS WHERE eventType = {NVTX_DOMAIN}")
            )

            def named(key: str) -> str:
                domain, _, name = key.partition(" ")
                return f"{domains.get(int(domain), '')}{name}"

            key, length = f"coalesce(domainId, 0) || ' ' || {text}", f"coalesce(end, {int(last or 0)}) - start"
            yield from self._totals("nvtx", "NVTX_EVENTS", key, named, length, f"eventType IN {NVTX_RANGES}")

    def _window(self) -> int:
        ends = [f"SELECT max(end) FROM {table}" for table in WORK if table in self._tables]
        if "ANALYSIS_DETAILS" in self._tables:
            ends.append("SELECT max(duration) FROM ANALYSIS_DETAILS")
        return max((int(self._ask(query).fetchone()[0] or 0) for query in ends), default=0)

    def _cards(self) -> dict[tuple[int, int], int]:
        """The card behind each PID and CUDA ordinal. Ranks that see one card each all call it 0."""
        if not self._has("TARGET_INFO_CUDA_DEVICE", "pid", "cudaId", "gpuId"):
            return {}
        numbers = {}
        if self._has("TARGET_INFO_GPU", "id", "busLocation"):
            # nsys's own ids are in no order that users know, and nvidia-smi's is that of the bus.
            ids = [card for (card,) in self._ask("SELECT id FROM TARGET_INFO_GPU ORDER BY lower(busLocation), id")]
            numbers = dict(zip(ids, sorted(ids), strict=True))
        rows = self._ask("SELECT pid, cudaId, gpuId FROM TARGET_INFO_CUDA_DEVICE WHERE gpuId IS NOT NULL")
        return {(pid, ordinal): numbers.get(card, card) for pid, ordinal, card in rows}

    def _work(self) -> Iterable[tuple[int, int, int, int]]:
        """Start, end, PID and ordinal as one number, and the table's place in WORK; in order of the start."""
        queries = []
        for place, table in enumerate(WORK):
            if table in self._tables:
                process = "coalesce(globalPid, 0)" if self._has(table, "globalPid") else "0"
                device = f"({process} & {PID_MASK << PID_SHIFT}) | deviceId"
                queries.append(f"SELECT max(start, 0), end, {device}, {place} FROM {table}")
        return self._ask(f"{' UNION ALL '.join(queries)} ORDER BY 1") if queries else ()

    def summary(self, host: str, report: str) -> CaptureSummary:
        totals, window, cards = tuple(self._all_totals()), self._window(), self._cards()
        sweeps: dict[int, _Sweep] = {}  # by card
        sweep_of: dict[int, _Sweep] = {}  # by PID and ordinal
        unmapped: Counter[int] = Counter()  # processes, by ordinal
        lengths: defaultdict[int, int] = defaultdict(int)  # quicker than a Counter
        times: Counter[str] = Counter()
        for start, end, device, source in self._work() if window else ():
            sweep = sweep_of.get(device)
            if sweep is None:
                pid, ordinal = divmod(device, 1 << PID_SHIFT)
                if (pid, ordinal) not in cards:
                    unmapped[ordinal] += 1
                sweep = sweep_of[device] = sweeps.setdefault(cards.get((pid, ordinal), ordinal), _Sweep(window))
            if start > sweep.closed:
                sweep.next_stretch(start)
            if end > sweep.closed:
                sweep.closed = end
            if source == 0:
                lengths[end - start] += 1
            elif source == 3:
                times[kernels.GRAPHS] += end - start
        for row in totals:
            if row.table in ("kernels", "memory_time"):
                times[kernels.kind_of(row.name) if row.table == "kernels" else kernels.COPIES] += row.total
        split = {kind: round(100 * spent / times.total(), 2) for kind, spent in times.most_common() if spent > 0}
        timelines = tuple(sweep.timeline(int(gpu)) for gpu, sweep in sorted(sweeps.items()))
        middle = averages.percentile(lengths, 50)
        median = None if middle is None else int(middle)  # SQLite's columns hold any type
        merged = any(processes > 1 for processes in unmapped.values())
        return CaptureSummary(host, round(time.time(), 3), report, window, totals, timelines, split, median, merged)
