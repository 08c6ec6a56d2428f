"""What the thread that runs the steps spends its time on: its samples, settled by what was measured."""

from functools import cached_property
from typing import NamedTuple

from gputui.diagnose import source_text
from gputui.diagnose.activities import Activity
from gputui.diagnose.samples import Samples, Stack, together
from gputui.diagnose.source_text import FETCH_WHOLE, IN_PLACE, NEEDS_A_VALUE, TAKES_NEXT, TENSOR_CODE, Listing
from gputui.diagnose.threads import Threads
from gputui.model.probe import Allocations, Facts, Lines, LineTime, Memory
from gputui.model.stacks import Call

# Kernels that leave so much of a busy card unused are tiny ones. Healthy jobs fill 85 to 98%.
THIN_KERNELS = 0.6
PLAIN_PYTHON_GIL = 0.85  # of a line's time: tensor code lets go of the GIL in each operation, and plain Python never
LONGEST_FETCH = 0.001  # seconds with an idle GPU; a fetch that takes longer moves much
SLOWEST_COPY = 2**29  # bytes a second; pageable memory gives several times that
LEAST_LOAD = 3  # that a loop of tiny kernels gives
ON_ANY_DEVICE = r"\A(torch/nn/(functional|modules/(?!module))|torch/_tensor\.py)"
BACKWARD = r"\Atorch/autograd/"


class Inside(NamedTuple):
    facts: Facts | None = None
    lines: Lines | None = None
    memory: Memory | None = None


class HostTime:
    def __init__(
        self, threads: Threads, inside: Inside, gil: float | None, load: float | None, fill: float | None
    ) -> None:
        """`fill` is the share of a busy card's cores that its kernels use, from 0 to 1."""
        self._threads, self._gil, self._load, self._fill = threads, gil, load, fill
        self._lines, self._memory = inside.lines, inside.memory
        self._listing = Listing(inside.lines.excerpts if inside.lines else ())
        self.main = threads.main
        self._total = self.main.total()

    @cached_property
    def _allocations(self) -> dict[tuple[str, int], Allocations]:
        counted = self._memory.allocations if self._memory else None
        return {(each.call.path, each.call.line): each for each in counted or ()}

    def allocations(self, call: Call) -> Allocations | None:
        return self._allocations.get((call.path, call.line))

    @cached_property
    def _timed(self) -> dict[tuple[str, int], LineTime]:
        whole_steps = self._lines.lines if self._lines and self._lines.steps else ()
        return {(own.time.call.path, own.time.call.line): own.time for own in whole_steps}

    def timed(self, call: Call) -> LineTime | None:
        return self._timed.get((call.path, call.line))

    def _idle_seconds(self, line: LineTime) -> float:
        """In a step."""
        return (line.idle or 0) / 100 * ((self._lines and self._lines.step_time) or 0)

    def _fetches_much(self, call: Call) -> bool:
        line = self.timed(call)
        if line is None or not FETCH_WHOLE.search(source_text.code_of(call.source)):
            return False
        return self._idle_seconds(line) > LONGEST_FETCH * line.visits > 0

    def _makes_what_it_copies(self, call: Call) -> bool:
        line, copied = self.timed(call), self.allocations(call)
        if line is None or copied is None:
            return False
        seconds = self._idle_seconds(line)
        return seconds > LONGEST_FETCH * copied.count and copied.bytes < SLOWEST_COPY * seconds

    def _uses_the_gpu(self, call: Call) -> bool | None:
        """None where that was not measured."""
        if self.allocations(call):
            return True
        return False if self._memory and self._memory.all_counted else None

    @cached_property
    def by_activity(self) -> dict[Activity, Samples]:
        found: dict[Activity, Samples] = {}
        for stack, count in self.main.items():
            found.setdefault(self._settle(stack), Samples())[stack] = count
        return found

    @cached_property
    def _shares(self) -> dict[Activity, float]:
        return {activity: 100 * samples.total() / self._total for activity, samples in self.by_activity.items()}

    def doing(self, *activities: Activity) -> Samples:
        return together(self.by_activity[each] for each in activities if each in self.by_activity)

    def share(self, *activities: Activity) -> float:
        return sum(self._shares.get(each, 0) for each in activities)

    def _settle(self, stack: Stack) -> Activity:
        activity, threads = stack.activity, self._threads
        if activity == "unknown":
            activity = self._of_a_bare_line(stack)
        elif activity == "sync" and stack.calls[0].own and self._fetches_much(stack.location):
            return "copy"
        elif activity == "copy" and stack.calls[0].own and self._makes_what_it_copies(stack.location):
            return "data"
        elif activity == "launch":
            if stack.passes_through(BACKWARD) and threads.others_compile:
                return "compiling"
            if self._uses_the_gpu(stack.location) is False and stack.passes_through(ON_ANY_DEVICE):
                activity = "python"  # tensors on the CPU
        elif activity == "waiting" and threads.helpers and not stack.calls[0].own:
            return self._delegated
        elif activity == "graph" and threads.helpers_do("data"):
            return "data"
        if activity in ("python", "waiting") and self._loads_data(stack):
            return "data"
        return activity

    def _of_a_bare_line(self, stack: Stack) -> Activity:
        call = stack.location
        code, uses_the_gpu = source_text.code_of(call.source), self._uses_the_gpu(call)
        launches = uses_the_gpu
        if uses_the_gpu is None:
            launches = bool(TENSOR_CODE.search(code)) or stack.passes_through("_call_impl") or self._runs_tiny_kernels
        if launches and self._listing.indexes_by_a_mask(call):
            return "sync"
        if NEEDS_A_VALUE.search(code) and (uses_the_gpu or self._is_in_native_code(stack)):
            return "sync"
        return "launch" if launches or IN_PLACE.search(code) else "python"

    @cached_property
    def _runs_tiny_kernels(self) -> bool:
        thin = self._fill is None or self._fill < THIN_KERNELS
        bare = 100 * sum(count for stack, count in self.main.items() if stack.activity == "unknown") / self._total
        return (
            thin and (self._load or 0) >= LEAST_LOAD and self._gil is not None and self._gil < PLAIN_PYTHON_GIL * bare
        )

    def _is_in_native_code(self, stack: Stack) -> bool:
        """If the line takes twice the time for which any thread held the GIL."""
        return self._gil is not None and 100 * self.main[stack] / self._total > 2 * self._gil

    def _loads_data(self, stack: Stack) -> bool:
        """Under the line that takes a loop's next item, or on its way to the GPU."""
        if stack.passes_through("_call_impl"):
            return False
        for call in stack.own_calls[1:]:
            if TAKES_NEXT.search(source_text.code_of(call.source)) and call.place not in self._above_a_model:
                return True
        return self._listing.feeds_the_gpu(stack.own_calls)

    @cached_property
    def _above_a_model(self) -> set[tuple[str, str, int]]:
        """A generator may also run the training itself."""
        return {call.place for stack in self.main if stack.activity == "launch" for call in stack.own_calls}

    @cached_property
    def _delegated(self) -> Activity:
        """A main thread that only waits for threads of its own, as with DataParallel, is doing what they do."""
        if self._threads.helpers_do("launch"):
            return "launch"
        return "io" if self._threads.helpers_do("io") else "data"
