"""What a recording adds up to, in memory that does not grow with it."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace

from gputui.model.events import ROUTINE, Event
from gputui.model.findings import Finding
from gputui.model.frame import Frame, Gpu, Process
from gputui.model.metrics import GPU_METRICS, PROCESS_METRICS, USE_METRICS, Output, charted, shown_in
from gputui.model.series import ScalarUpdate
from gputui.recording.changes import is_gap
from gputui.recording.scalar_summary import ScalarSummary
from gputui.system import averages

BUCKETS = 480
MOST_PROCESSES = 1000
MOST_SERIES = 200
MOST_EVENTS = 500  # of each kind
MOST_WITH_STACKS = 50

CHARTED = charted(GPU_METRICS)
CARD_MEANS = shown_in(Output.REPORT, GPU_METRICS)
PROCESS_MEANS = shown_in(Output.REPORT, PROCESS_METRICS)
USE_MEANS = shown_in(Output.REPORT, USE_METRICS)


@dataclass
class Mean:
    total: float = 0.0
    weight: float = 0.0

    def add(self, value: float | None, weight: float) -> None:
        if value is not None:
            self.total += value * weight
            self.weight += weight

    @property
    def value(self) -> float | None:
        return self.total / self.weight if self.weight else None


@dataclass
class CardSummary:
    host: str
    gpu: Gpu
    seconds_at: Counter[int] = field(default_factory=Counter)  # by utilization
    means: dict[str, Mean] = field(default_factory=lambda: defaultdict(Mean))  # by metric
    power: Mean = field(default_factory=Mean)
    memory_peak: int | None = None
    buckets: dict[str, dict[int, Mean]] = field(default_factory=lambda: {metric.name: {} for metric in CHARTED})

    @property
    def util_mean(self) -> float | None:
        seconds = self.seconds_at.total()
        return sum(util * time for util, time in self.seconds_at.items()) / seconds if seconds else None

    def percentile(self, share: float) -> int | None:
        return averages.percentile(self.seconds_at, share)

    @property
    def idle_hours(self) -> float | None:
        return self.seconds_at[0] / 3600 if self.seconds_at else None

    @property
    def watt_hours(self) -> float | None:
        return self.power.total / 3600 if self.power.weight else None


@dataclass
class ProcessSummary:
    host: str
    process: Process
    start: float
    end: float = 0.0
    gpus: set[int] = field(default_factory=set)
    memory_peak: int | None = None
    means: dict[str, Mean] = field(default_factory=lambda: defaultdict(Mean))  # by metric


class Summary:
    def __init__(self, interval: float) -> None:
        self.interval = interval
        self.start, self.end = math.inf, -math.inf
        self.samples = 0
        self.cards: dict[tuple[str, int], CardSummary] = {}
        self.processes: dict[tuple[str, int, int | None], ProcessSummary] = {}
        self.scalars: dict[tuple[str, str], ScalarSummary] = {}
        self.findings: list[Finding] = []
        self.events: list[Event] = []
        self.kinds: Counter[str] = Counter()
        self.processes_left_out = 0
        self.bucket_seconds = interval
        self._origin = 0.0
        self._last: dict[str, float] = {}

    def add_scalars(self, update: ScalarUpdate) -> None:
        for new in update.series:
            key = (new.run, new.tag)
            self.scalars[key] = self.scalars.pop(key) if key in self.scalars else ScalarSummary(new)
            self.scalars[key].add(new)
            if len(self.scalars) > MOST_SERIES:
                del self.scalars[next(iter(self.scalars))]  # the longest quiet

    def add_event(self, event: Event) -> None:
        self.kinds[event.kind] += 1
        if self.kinds[event.kind] > MOST_WITH_STACKS and event.dumps:
            # The newest stacks say how a night ended, so it is the ones before them that go.
            at = max(at for at, kept in enumerate(self.events) if kept.kind == event.kind)
            self.events[at] = replace(self.events[at], dumps=())
        if self.kinds[event.kind] > MOST_EVENTS and event.kind not in ROUTINE:
            del self.events[max(at for at, kept in enumerate(self.events) if kept.kind == event.kind)]
        if self.kinds[event.kind] <= MOST_EVENTS or event.kind not in ROUTINE:
            self.events.append(event)

    def add(self, frame: Frame) -> None:
        """A frame stands for the time since the one before, and after a gap for one tick."""
        elapsed = frame.time - self._last.get(frame.host, -math.inf)
        seconds = self.interval if is_gap(elapsed, self.interval) else elapsed
        if not self.samples:
            self._origin = frame.time
        self._last[frame.host] = frame.time
        self.start, self.end, self.samples = min(self.start, frame.time), max(self.end, frame.time), self.samples + 1
        while self.end - self.start >= BUCKETS * self.bucket_seconds:
            self._merge_buckets()
        bucket = self._bucket(frame.time)
        for gpu in frame.gpus:
            self._add_card(frame.host, gpu, seconds, bucket)
        for process in frame.processes:
            if process.on_a_gpu:
                self._add_process(frame, process, seconds)
        if len(self.processes) > 2 * MOST_PROCESSES:
            longest = sorted(
                self.processes.items(), key=lambda item: (item[1].end < frame.time, item[1].start - item[1].end)
            )
            self.processes_left_out += len(longest) - MOST_PROCESSES
            self.processes = dict(longest[:MOST_PROCESSES])

    def _bucket(self, time: float) -> int:
        return math.floor((time - self._origin + self.interval / 2) / self.bucket_seconds)

    def _add_card(self, host: str, gpu: Gpu, seconds: float, bucket: int) -> None:
        card = self.cards.get((host, gpu.index))
        if card is None:
            card = self.cards[host, gpu.index] = CardSummary(host, gpu)
        if gpu.error or gpu.stale_since:
            return
        card.gpu = gpu
        if gpu.util is not None:
            card.seconds_at[gpu.util] += seconds  # type: ignore[assignment]
        for metric in CARD_MEANS:
            card.means[metric.name].add(metric.read(gpu), seconds)
        card.power.add(gpu.power, seconds)
        if gpu.memory_used is not None:
            card.memory_peak = max(card.memory_peak or 0, gpu.memory_used)
        for metric in CHARTED:
            buckets = card.buckets[metric.name]
            if bucket not in buckets:
                buckets[bucket] = Mean()
            buckets[bucket].add(metric.read(gpu), 1)

    def _add_process(self, frame: Frame, process: Process, seconds: float) -> None:
        key = (frame.host, process.pid, process.start_ticks)
        found = self.processes.get(key)
        if found is None:
            found = self.processes[key] = ProcessSummary(frame.host, process, frame.time)
        found.end = frame.time
        if process.uid is not None:
            found.process = process
        for metric in PROCESS_MEANS:
            found.means[metric.name].add(metric.read(process), seconds)
        memory = None
        for use in process.gpus:
            found.gpus.add(use.gpu)
            for metric in USE_MEANS:
                found.means[metric.name].add(metric.read(use), seconds)
            if use.memory is not None:
                memory = (memory or 0) + use.memory
        if memory is not None:
            found.memory_peak = max(found.memory_peak or 0, memory)

    def _merge_buckets(self) -> None:
        self.bucket_seconds *= 2
        for card in self.cards.values():
            for name, buckets in card.buckets.items():
                merged: dict[int, Mean] = {}
                for bucket, mean in buckets.items():
                    merged.setdefault(bucket // 2, Mean()).add(mean.value, mean.weight)
                card.buckets[name] = merged

    def series(self, cards: list[CardSummary], name: str) -> list[float]:
        """The cards' mean from start to end, with NaN where nothing was measured."""
        values = []
        for bucket in range(self._bucket(self.start), self._bucket(self.end) + 1):
            means = (card.buckets[name].get(bucket) for card in cards)
            known = [mean.value for mean in means if mean and mean.value is not None]
            values.append(sum(known) / len(known) if known else math.nan)
        return values
