"""Summarizes a capture from nsys's SQLite export, which needs no nsys."""

import heapq
import os
import re
import sqlite3
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from urllib.parse import quote

from gputui.captures import CaptureSummary, IdleGap, Timeline, Total
from gputui.errors import Failure
from gputui.nsys.program import NO_IMPORTER, Nsys
from gputui.state import averages, kernels

SLICES = 400
GAPS = 3
MOST_ROWS = 2000
KERNEL, MEMCPY, MEMSET = (f"CUPTI_ACTIVITY_KIND_{name}" for name in ("KERNEL", "MEMCPY", "MEMSET"))
RUNTIME, GRAPH = "CUPTI_ACTIVITY_KIND_RUNTIME", "CUPTI_ACTIVITY_KIND_GRAPH_TRACE"
OS_RUNTIME_CLASS = 27
NVTX_RANGES, NVTX_DOMAIN = "(59, 60, 70, 71)", 75
COPY_KINDS = {1: "Host-to-Device", 2: "Device-to-Host", 8: "Device-to-Device", 9: "Host-to-Host", 10: "Peer-to-Peer"}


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
        labelled = "ENUM_CUDA_MEMCPY_OPER" in self._tables
        copies = dict(self._ask("SELECT id, label FROM ENUM_CUDA_MEMCPY_OPER")) if labelled else COPY_KINDS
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
        ends = [f"SELECT max(end) FROM {table}" for table in (KERNEL, MEMCPY, MEMSET, GRAPH) if table in self._tables]
        ends += ["SELECT max(duration) FROM ANALYSIS_DETAILS"] * ("ANALYSIS_DETAILS" in self._tables)
        return max((int(self._ask(query).fetchone()[0] or 0) for query in ends), default=0)

    def summary(self, host: str, report: str) -> CaptureSummary:
        totals, window = tuple(self._all_totals()), self._window()
        sources = [
            (table, number) for number, table in enumerate((KERNEL, MEMCPY, MEMSET, GRAPH)) if table in self._tables
        ]
        work = " UNION ALL ".join(
            f"SELECT max(start, 0), end, deviceId, {number} FROM {table}" for table, number in sources
        )
        sweeps: dict[int, _Sweep] = {}
        lengths: defaultdict[int, int] = defaultdict(int)  # quicker than a Counter
        times: Counter[str] = Counter()
        for start, end, gpu, source in self._ask(f"{work} ORDER BY 1") if work and window else ():
            sweep = sweeps.get(gpu) or sweeps.setdefault(gpu, _Sweep(window))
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
        return CaptureSummary(host, round(time.time(), 3), report, window, totals, timelines, split, median)
