"""Dumps and samples the stacks of local processes."""

import os
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from gputui import background
from gputui.collect import code, procfs, refusals, targets
from gputui.collect.cores import Cores
from gputui.collect.ranks import Family, Member, has_peers, rank_of
from gputui.errors import Failure
from gputui.masking import mask_variable
from gputui.requests import Target
from gputui.stacks import Call, Dump, Local, Profile, Stack, Thread, ThreadSamples
from gputui.tools import pyspy
from gputui.tools.pyspy import RawThread

T = TypeVar("T")

RATE = 100
SIDE_RATE = 25  # for workers and for the GIL
MOST_SAMPLED = 31
DUMPS_AT_ONCE = 16
ALL_DUMPS_DEADLINE = 45.0
HOOK = ("/_gputui_probe/probe.py", "/hook/sitecustomize.py")  # where its thread starts, now and in the first release


def _checked(target: Target, read: Callable[[], T]) -> T:
    targets.verify(target)
    try:
        return read()
    except pyspy.Refused as refusal:
        raise refusals.explain(target, str(refusal)) from None


def _is_main(pid: int, thread: RawThread) -> bool:
    outermost = thread.places[-1][0] if thread.places else ""
    return thread.id == pid or thread.name == "MainThread" or outermost in ("<module>", "_run_module_as_main")


def _is_ours(thread: RawThread) -> bool:
    return bool(thread.places) and thread.places[-1][1].endswith(HOOK) and thread.places[-1][0] != "<module>"


def _name(pid: int, thread: RawThread) -> str:
    return thread.name or ("MainThread" if _is_main(pid, thread) else f"thread {thread.id or '?'}")


def dump_all(host: str, members: Sequence[Member], native: bool, with_locals: bool) -> tuple[Dump, ...]:
    pyspy.program()
    calls = [partial(_threads, member.target, native, with_locals) for member in members]
    dumps = []
    for (target, rank, worker_of), found in zip(
        members, background.gather(calls, ALL_DUMPS_DEADLINE, DUMPS_AT_ONCE), strict=True
    ):
        dump = Dump(host, target.pid, rank, worker_of)
        dumps.append(replace(dump, error=str(found)) if isinstance(found, Failure) else replace(dump, threads=found))
    return tuple(dumps)


def _threads(target: Target, native: bool, with_locals: bool) -> tuple[Thread, ...]:
    pid = target.pid
    if native and (stat := procfs.stat(pid)) and stat.state == "D":
        raise Failure(
            f"Process {pid} waits in the kernel, where a native dump would hang. Dump it without native frames."
        )
    raw = [thread for thread in _checked(target, lambda: pyspy.dump(pid, native, with_locals)) if not _is_ours(thread)]
    raw = [thread for thread in raw if thread.places or _is_main(pid, thread)]
    targets.verify(target)
    calls = code.describe(pid, target.start_ticks or 0, (place for thread in raw for place in thread.places))
    return tuple(
        Thread(
            _name(pid, thread),
            tuple(_with_locals(calls[place], found) for place, found in zip(thread.places, thread.locals, strict=True)),
            thread.active,
            thread.gil,
        )
        for thread in sorted(raw, key=lambda thread: (not _is_main(pid, thread), thread.id or 0))
    )


def _with_locals(call: Call, found: Sequence[tuple[str, str]]) -> Call:
    return (
        replace(call, locals=tuple(Local(name, mask_variable(name, value)) for name, value in found)) if found else call
    )


def sample(host: str, target: Target, seconds: float, workers: int) -> Profile:
    """With the busiest `workers` of its descendants, and then the target may be a launcher that is not Python."""
    targets.verify(target)
    chosen, roots = [target], {target.pid}
    if workers:
        family = Family()
        below = [family.target(pid) for pid in sorted(family.pythons_under(target.pid), key=family.idleness)][
            : min(workers, MOST_SAMPLED)
        ]
        if below and not procfs.runs_python(target.pid):
            chosen, roots = [], {below[0].pid}
        chosen += below
    first = chosen[0]
    runs = [partial(_samples, found, seconds, RATE if found is first else SIDE_RATE) for found in chosen]
    runs.append(partial(_samples, first, seconds, SIDE_RATE, gil_only=True))
    cores = Cores(first.pid)
    before, start = [procfs.thread_ticks(found.pid) for found in chosen], time.monotonic()
    *results, holding_gil = background.gather(runs, seconds + 2 * pyspy.DEADLINE, len(runs))
    elapsed, idle_cores = time.monotonic() - start, cores.idle()
    if isinstance(results[0], Failure):
        raise results[0]

    calls: dict[Call, int] = {}
    threads: list[ThreadSamples] = []
    for found, counts, ticks in zip(chosen, results, before, strict=True):
        if not isinstance(counts, Failure):
            # Workers are sampled less often, so each of their samples stands for several.
            weight = 1 if found is first else RATE // SIDE_RATE
            threads += _by_thread(found, counts, weight, _thread_cpu(found.pid, ticks, elapsed), calls, roots)
    cpus = [thread.cpu for thread in threads if thread.pid == first.pid and thread.cpu is not None]
    gil = None if isinstance(holding_gil, Failure) else min(100 * holding_gil.total() / (SIDE_RATE * seconds), 100)
    ended = procfs.stat(first.pid) is None or elapsed < 0.9 * seconds
    active = sum(cpus) if cpus and not ended else None
    now = round(time.time(), 3)
    about = (active, None if ended else gil, rank_of(first.pid), cores.count, idle_cores, has_peers(first.pid))
    return Profile(host, now, first.pid, min(elapsed, seconds), tuple(calls), tuple(threads), *about)


def _samples(target: Target, seconds: float, rate: int, gil_only: bool = False) -> Counter[RawThread]:
    def read() -> Counter[RawThread]:
        try:
            return pyspy.sample(target.pid, seconds, rate, gil_only)
        except pyspy.Refused:  # its first look at a busy interpreter can fail, as a dump's can
            return pyspy.sample(target.pid, seconds, rate, gil_only)

    return _checked(target, read)


def _thread_cpu(pid: int, before: dict[int, int], elapsed: float) -> dict[int, float]:
    per_tick = 100 / os.sysconf("SC_CLK_TCK") / elapsed
    after = procfs.thread_ticks(pid)
    return {thread: round(min((ticks - before.get(thread, 0)) * per_tick, 100), 1) for thread, ticks in after.items()}


def _by_thread(
    target: Target,
    counts: Counter[RawThread],
    weight: int,
    cpu: dict[int, float],
    calls: dict[Call, int],
    roots: set[int],
) -> list[ThreadSamples]:
    pid = target.pid
    described = code.describe(pid, target.start_ticks or 0, (place for thread in counts for place in thread.places))
    stacks: dict[tuple[str, bool, int | None], list[Stack]] = {}
    for thread, count in counts.items():
        if thread.places and not _is_ours(thread):
            main = _is_main(pid, thread)
            places = tuple(calls.setdefault(described[place], len(calls)) for place in thread.places)
            key = (_name(pid, thread), main, pid if main else thread.id)
            stacks.setdefault(key, []).append(Stack(places, count * weight))
    return [
        ThreadSamples(pid, name, main, pid not in roots, cpu.get(thread_id or -1), tuple(found))
        for (name, main, thread_id), found in stacks.items()
    ]
