"""What the rules read about one process."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from gputui.diagnose.activities import DEVICE_WAITS, Activity, activity_of, is_training, is_validating
from gputui.diagnose.stalls import WORKING_CPU, load_of
from gputui.model.findings import Finding
from gputui.model.frame import Frame, Gpu, GpuUse, Process
from gputui.model.stacks import Call, Profile, ThreadSamples
from gputui.stacks.groups import spans, users_call
from gputui.stacks.tally import Calls
from gputui.system import formats
from gputui.system.averages import mean

FED_FROM = 85  # utilization from which a GPU is not short of work, so that no hot line is a fault
IDLE_BELOW = 0.5
SHARED_FROM = 15  # points of the card's time that other processes take
STILL_FROM = 97  # percent of samples in one place: a few reads of a running interpreter are always torn
# An activity is named once it takes this much of the time, and this much of the time that the GPU lacks work.
LEAST_SHARE, LEAST_PART = 15, 0.35


class Samples(Counter[Calls]):
    def share(self, part: "Samples") -> float:
        return 100 * part.total() / (self.total() or 1)

    @property
    def location(self) -> Call | None:
        """The user's line under which most of them are."""
        return next((call for call, _ in self.lines.most_common(1)), None)

    @cached_property
    def lines(self) -> Counter[Call]:
        """Counted once, since every rank is compared with every other. So add no sample after reading it."""
        lines: Counter[Call] = Counter()
        for calls, count in self.items():
            if call := users_call(calls):
                lines[call] += count
        return lines

    @property
    def still(self) -> bool:
        return bool(self) and 100 * max(self.lines.values(), default=0) >= STILL_FROM * self.total()


def named(call: Call | None) -> str:
    return f"{call.function} ({call.where})" if call else "an unknown place"


class ObservedProcess:
    """One process, over the time that was watched."""

    def __init__(
        self,
        seen: list[tuple[Frame, Process]],
        profiles: Sequence[Profile],
        error: str | None,
        gpu_pids: set[int],
        processes_on_card: Counter[int],
    ) -> None:
        self.seen, self.profiles, self.error = seen, profiles, error
        self.frame, self.latest = seen[-1]
        self.host, self.pid = self.frame.host, self.latest.pid
        self._gpu_pids, self._processes_on_card = gpu_pids, processes_on_card
        self.rank = next((profile.rank for profile in profiles), self.latest.rank)

    def _uses(self, frame: Frame, process: Process) -> Iterator[tuple[GpuUse, Gpu]]:
        # In a container, a process may be known only to be on one of the cards.
        unplaced = [GpuUse(gpu.index) for gpu in frame.gpus if gpu.memory_used] if process.origin == "device" else []
        for use in process.gpus or unplaced:
            if (gpu := frame.gpu(use.gpu)) and not gpu.error and not gpu.stale_since:
                yield use, gpu

    @cached_property
    def loads(self) -> dict[int, float]:
        """Its share of each card's time."""
        found: dict[int, list[float | None]] = {}
        for frame, process in self.seen:
            for use, gpu in self._uses(frame, process):
                alone = self._processes_on_card[gpu.index] <= 1
                found.setdefault(gpu.index, []).append(gpu.util if alone else load_of(use, gpu))
        return {index: load for index, loads in found.items() if (load := mean(loads)) is not None}

    @cached_property
    def gpus(self) -> tuple[int, ...]:
        """The cards that it works on, or failing that holds."""
        working = [index for index, load in self.loads.items() if load >= IDLE_BELOW]
        return tuple(sorted(working or {use.gpu for use, _ in self._uses(self.frame, self.latest)}))

    @cached_property
    def readings(self) -> list[Gpu]:
        return [gpu for frame, process in self.seen for _, gpu in self._uses(frame, process) if gpu.index in self.gpus]

    def reading(self, name: str) -> float | None:
        return mean(getattr(gpu, name) for gpu in self.readings)

    @cached_property
    def load(self) -> float | None:
        return mean(self.loads.get(index) for index in self.gpus)

    @cached_property
    def shared(self) -> bool:
        """If so, the card's readings are not this job's."""
        if (self.reading("util") or 0) - (self.load or 0) >= SHARED_FROM:
            return True
        others = [
            use
            for p in self.frame.processes
            if p.pid != self.pid and p.origin != "outside"
            for use in p.gpus
            if use.gpu in self.gpus and use.computes
        ]
        return any(use.share is None for use in others)

    @property
    def fed(self) -> bool:
        return (self.load or 0) >= FED_FROM and not self.shared

    @property
    def card_lacks_work(self) -> bool:
        return (util := self.reading("util")) is not None and util < FED_FROM

    @property
    def idle(self) -> bool:
        return self.load is not None and self.load < IDLE_BELOW

    @property
    def card(self) -> str:
        return f"GPU {spans(self.gpus)}" if self.gpus else f"PID {self.pid}"

    @cached_property
    def cpu(self) -> float | None:
        return mean(process.cpu for _, process in self.seen)

    @property
    def gil(self) -> float | None:
        return mean(profile.gil for profile in self.profiles)

    @property
    def cores(self) -> int | None:
        return next((profile.cores for profile in self.profiles), None)

    @property
    def idle_cores(self) -> float | None:
        """Where they were not measured, those that it leaves to others."""
        measured = mean(profile.idle_cores for profile in self.profiles)
        if measured is not None or self.cores is None:
            return measured
        return max(self.cores - ((self.cpu or 0) + sum(self.worker_cpus)) / 100, 0)

    def _samples(self, chosen: Iterable[tuple[Profile, ThreadSamples]]) -> Samples:
        samples = Samples()
        for profile, thread in chosen:
            for stack in thread.stacks:
                samples[tuple(profile.calls[at] for at in stack.calls)] += stack.count
        return samples

    @cached_property
    def _threads(self) -> list[tuple[Profile, ThreadSamples]]:
        return [
            (profile, thread)
            for profile in self.profiles
            for thread in profile.threads
            if thread.pid == self.pid or thread.pid not in self._gpu_pids
        ]

    @cached_property
    def _training_threads(self) -> list[ThreadSamples]:
        """The main thread, unless it only waits for one that trains, as in a W&B sweep or a Ray worker."""
        own = [(profile, thread) for profile, thread in self._threads if not thread.worker]
        main = self._samples(found for found in own if found[1].main)
        if main.still and not any(map(is_training, main)):
            training = [found[1] for found in own if any(map(is_training, self._samples([found])))]
            if len({thread.name for thread in training}) == 1:
                return training
        return [thread for _, thread in own if thread.main]

    @cached_property
    def main(self) -> Samples:
        return self._samples(found for found in self._threads if found[1] in self._training_threads)

    @property
    def script(self) -> str:
        return self.main.most_common(1)[0][0][-1].path

    def runs(self, *libraries: str) -> bool:
        return any(call.file.startswith(libraries) for calls in self.main for call in calls)

    @cached_property
    def helpers(self) -> Samples:
        """Its workers and other threads, while they work or are in the user's code."""
        others = [found for found in self._threads if found[1] not in self._training_threads]
        if busy := self._samples(found for found in others if (found[1].cpu or 0) >= WORKING_CPU):
            return busy
        asleep = self._samples(others)
        return Samples({calls: n for calls, n in asleep.items() if calls[0].own and activity_of(calls) == "data"})

    @cached_property
    def worker_cpus(self) -> list[float]:
        """Of the children that load data or work."""
        loading = {
            t.pid
            for profile, t in self._threads
            if t.worker
            and any("data/_utils/worker" in profile.calls[at].file for stack in t.stacks for at in stack.calls)
        }
        children: dict[int, list[float | None]] = {}
        for frame, _ in self.seen:
            for child in frame.processes:
                if child.parent == self.pid and child.origin == "child":
                    children.setdefault(child.pid, []).append(child.cpu)
        cpus = {pid: mean(found) or 0 for pid, found in children.items()}
        return [cpu for pid, cpu in cpus.items() if pid in loading or cpu >= WORKING_CPU]

    @cached_property
    def _by_activity(self) -> dict[Activity, Samples]:
        found: dict[Activity, Samples] = {}
        for calls, count in self.main.items():
            activity = activity_of(calls)
            if activity == "waiting" and self.helpers and not calls[0].own:
                activity = self._delegated_activity
            elif activity == "graph" and self.helpers_do("data"):
                activity = "data"
            found.setdefault(activity, Samples())[calls] += count
        return found

    @cached_property
    def _delegated_activity(self) -> Activity:
        """A main thread that only waits for threads of its own, as with DataParallel, is doing what they do."""
        if self.helpers_do("launch"):
            return "launch"
        return "io" if self.helpers_do("io") else "data"

    def helpers_do(self, activity: Activity) -> bool:
        return any(activity_of(calls) == activity for calls, _ in self.helpers.most_common(1))

    def doing(self, *activities: Activity) -> Samples:
        return Samples(
            {calls: count for activity in activities for calls, count in self._by_activity.get(activity, {}).items()}
        )

    def time_in(self, *activities: Activity) -> float:
        return self.main.share(self.doing(*activities))

    @property
    def hidden_in_a_graph(self) -> bool:
        return self.time_in("graph") > 50

    @cached_property
    def phase(self) -> str | None:
        """What it is busy with in place of its steps, if anything."""
        if self.time_in("prompt") > 50:
            return "waits for input"
        if self.time_in("preparing") > 25:
            return "is starting up or compiling"
        validating = Samples({calls: count for calls, count in self.main.items() if is_validating(calls)})
        return "is validating" if self.main.share(validating) > 25 and not self.frozen else None

    @cached_property
    def frozen(self) -> bool:
        """Nothing moves, and nothing computes: a spin in a wait for the GPU or a peer is no computing."""
        computes = (self.cpu or 0) >= WORKING_CPU and self.time_in(*DEVICE_WAITS) < 50
        helped = any(cpu >= WORKING_CPU for cpu in self.worker_cpus) or (bool(self.helpers) and not self.helpers.still)
        return self.idle and self.main.still and not computes and not helped

    def held_up_by(self, share: float) -> bool:
        """Whether so much of its time explains why its GPU lacks work."""
        if self.load is None or self.load >= FED_FROM or self.phase or self.frozen:
            return False
        # On a shared card a low share may be the neighbours' doing, so more is asked.
        return share >= (50 if self.shared else max(LEAST_SHARE, LEAST_PART * (100 - self.load)))

    def idle_for(self, share: float) -> str:
        """How much of that time its GPU waits: it first works off what was already launched."""
        return f"{min(share, 100 - (self.load or 0)):.0f}% of the time"

    @cached_property
    def card_facts(self) -> str:
        names = {
            "util": "utilization",
            "sm_active": "SM activity",
            "tensor_active": "tensor cores",
            "dram_active": "DRAM",
        }
        facts = [f"{label} {value:.0f}%" for name, label in names.items() if (value := self.reading(name)) is not None]
        power, limit = self.reading("power"), self.reading("power_limit")
        if power and limit:
            facts.append(f"{power:.0f} of {limit:.0f} W")
        return f"{self.card}: {', '.join(facts) or 'no readings'}."

    @property
    def caveats(self) -> list[str]:
        caveats = [f"Its stacks could not be read. {self.error}"] if self.error else []
        if self.shared:
            caveats.append(
                f"The card is shared, so its readings are not this job's. Its share is {formats.percent(self.load)}."
            )
        elif self.readings and self.reading("sm_active") is None:
            caveats.append(
                "This card gives no SM, tensor core or DRAM activity, so how well the kernels fill it is unknown."
            )
        if self.hidden_in_a_graph and not self.fed:
            caveats.append(
                "TensorFlow runs each step as one graph, tf.data included, and no Python stack shows into it."
            )
        return caveats

    def finding(
        self, id: str, weight: float, summary: str, advice: str, location: Call | None = None, facts: Iterable[str] = ()
    ) -> Finding:
        evidence = (*facts, self.card_facts, *self.caveats)
        return Finding(id, self.host, self.gpus, (self.pid,), summary, evidence, advice, location, weight)
