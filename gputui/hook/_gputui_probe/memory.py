"""The request `memory`: what holds the GPU's memory, by kind and by the line that allocated it."""

from __future__ import annotations

import gc
import importlib
from time import monotonic
from types import FrameType
from typing import Any, Callable, Iterable

from . import get_ident, guard, lines
from .allocator import Allocator, is_capturing
from .facts import instances
from .guard import Refusal
from .places import FILES, MODEL, OWN, Place, Places
from .session import Session
from .steps import Steps
from .tasks import NOT_NOW, TASKS, Task
from .tracing import BACKWARD, Listener, new_tracer

SNAPSHOTS = 9
MOST_OVERHEAD = 0.1
MOST_ACTIONS = 24_000  # three for each tensor
COUNT_FOR = 0.1  # seconds, in a job with no steps
OWN_ALLOCATOR = "The job has an allocator of its own and several threads, so asking torch could hang it."


class NoInductor:
    """torch looks for Inductor's `codecache` when it names frames, and merely looking imports 800 modules."""

    def __getattr__(self, name: str) -> Any:
        if name == "codecache":
            raise AttributeError(name)
        return getattr(importlib.import_module("torch._inductor"), name)  # for another thread of the job


def without_importing_inductor(torch: Any, call: Callable[[], Any]) -> Any:
    stand_in = NoInductor()
    vars(torch).setdefault("_inductor", stand_in)
    try:
        return call()
    finally:
        if vars(torch).get("_inductor") is stand_in:
            del torch._inductor


def snapshot(torch: Any) -> Any:
    return without_importing_inductor(torch, torch.cuda.memory._snapshot)


class History:
    """torch's record of the stack that allocated each live block. It slows launches, so it is on only for a while."""

    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._ours = False

    def _is_on(self) -> bool:
        if not hasattr(self._torch._C, "_cuda_isHistoryEnabled"):
            raise Refusal("Memory by line needs torch 2.2 or newer.")
        return bool(self._torch._C._cuda_isHistoryEnabled())

    def start(self) -> None:
        if not self._is_on():
            self._switch_on(enabled="all", context="alloc", max_entries=MOST_ACTIONS)

    def start_with_state_only(self) -> bool:
        """False if the job has it on itself."""
        if not self._is_on():
            self._switch_on(enabled="state", context="state")
        return self._ours

    def keep_only_state(self) -> None:
        """The list of actions would make every snapshot slow."""
        if self._ours:
            self.stop()
            self.start_with_state_only()

    def _switch_on(self, **options: Any) -> None:
        torch = self._torch
        self._ours = True
        torch.cuda.memory._record_memory_history(stacks="python", **options)
        names = ("_cuda_record_memory_history", "_cuda_record_memory_history_legacy")
        self._undo = [guard.call_before(torch._C, name, self._hand_over) for name in names]

    @property
    def is_ours(self) -> bool:
        return self._ours

    def _hand_over(self) -> None:
        """The job has switched it on or off itself."""
        self._ours = False
        for undo in getattr(self, "_undo", ()):
            undo()

    def stop(self) -> None:
        if self._ours:
            self._hand_over()
            self._torch.cuda.memory._record_memory_history(enabled=None)


class Snapshots(Listener):
    """As a listener it takes one when a backward pass begins, where activations are at their most."""

    kinds = (BACKWARD,)

    def __init__(self, torch: Any, steps: Steps, allocator: Allocator, thread: int | None = None) -> None:
        self._torch, self._steps, self._allocator, self._thread = torch, steps, allocator, thread
        self._files: dict[str, int] = {}
        self.places = Places()
        self.before_backward: dict[str, Any] | None = None
        self.tracer = new_tracer(self)

    def watch_backward(self) -> None:
        try:
            self.tracer.start()
        except Refusal:  # a debugger is tracing, and the rest can be had without
            self.tracer.stop()

    def enter(self, frame: FrameType, kind: int) -> None:
        if get_ident() == self._thread and not self._torch._C._len_torch_dispatch_stack():
            taken = guard.without_dynamo(self.take)
            if taken is not NOT_NOW:
                self.before_backward = taken
                self.tracer.stop()

    def take(self) -> Any:
        if is_capturing(self._torch):
            return NOT_NOW
        if not self._allocator.is_safe():
            raise Refusal(OWN_ALLOCATOR)
        start = monotonic()
        held: dict[tuple[int, int], int] = {}
        for segment in snapshot(self._torch)["segments"]:
            for block in segment["blocks"]:
                if block["state"] == "active_allocated":
                    key = (segment["device"], self.places.number(self._place_of(block.get("frames", ()))))
                    held[key] = held.get(key, 0) + block["size"]
        return {"time": start, "took": monotonic() - start, "held": [[*key, size] for key, size in held.items()]}

    def count_allocations(self) -> Any:
        """By line. Nearly every operation on the GPU allocates its result, so this shows which lines run any."""
        if is_capturing(self._torch):
            return NOT_NOW
        if not self._allocator.is_safe():
            raise Refusal(OWN_ALLOCATOR)
        traces = snapshot(self._torch)["device_traces"]
        sums: dict[int, list[int]] = {}
        for action in (action for trace in traces for action in trace if action["action"] == "alloc"):
            place = self.places.number(self._place_of(action.get("frames", ())))
            row = sums.setdefault(place, [place, 0, 0])
            row[1] += 1
            row[2] += action["size"]
        return {"rows": list(sums.values()), "whole": all(len(trace) < MOST_ACTIONS for trace in traces)}

    def _place_of(self, frames: Iterable[dict[str, Any]]) -> Place:
        model = None
        for frame in frames:
            path = frame["filename"]
            if path not in self._files:
                self._files[path] = FILES.kind_of(path)
            if self._files[path] == OWN:
                return (path, frame["name"], frame["line"]), model
            if self._files[path] == MODEL and model is None:
                model = (path, frame["name"], frame["line"])
        return None, model

    def take_last(self) -> Any:
        """With the totals and kinds of the same moment."""
        taken = self.take()
        if taken is NOT_NOW:
            return NOT_NOW
        kinds = bytes_by_kind(self._torch, list(self._steps.optimizers.values()))
        devices = [
            {
                "ordinal": ordinal,
                "uuid": self._allocator.uuid(ordinal),
                "allocated": stats["allocated_bytes"]["all"]["current"],
                "peak": stats["allocated_bytes"]["all"]["peak"],
                "reserved": stats["reserved_bytes"]["all"]["current"],
                "fragments": stats["inactive_split_bytes"]["all"]["current"],
                "kinds": kinds.get(f"cuda:{ordinal}", {}),
            }
            for ordinal, stats in self._allocator.statistics().items()
        ]
        return taken, devices

    def answer(self, taken: list[dict[str, Any]], devices: list[Any], whole_steps: bool = False) -> dict[str, Any]:
        return {
            **self.places.describe(),
            "devices": devices,
            "snapshots": taken,
            "before_backward": self.before_backward,
            "whole_steps": whole_steps,
            "frozen": gc.get_freeze_count() > 0,
        }


def bytes_by_kind(torch: Any, optimizers: list[Any]) -> dict[str, dict[str, int]]:
    """By device. Tensors that share their storage count once."""
    parameters = instances([torch.nn.Parameter])
    parameters += [found for each in optimizers for group in each.param_groups for found in group["params"]]
    states = [state for each in optimizers for state in list(each.state.values()) if isinstance(state, dict)]
    sizes: dict[str, dict[str, int]] = {}
    seen = set()
    with torch._C.DisableTorchFunction():
        kinds = {
            "parameters": parameters,
            "gradients": [parameter.grad for parameter in parameters if parameter.is_leaf],
            "optimizer": [value for state in states for value in state.values()],
        }
        for kind, tensors in kinds.items():
            for tensor in tensors:
                storage = _storage(torch, tensor)
                if storage is not None and storage.data_ptr() not in seen:
                    seen.add(storage.data_ptr())
                    of_device = sizes.setdefault(str(storage.device), dict.fromkeys(kinds, 0))
                    of_device[kind] += storage.nbytes()
    return sizes


def _storage(torch: Any, tensor: Any) -> Any:
    if not isinstance(tensor, torch.Tensor):
        return None
    tensor = getattr(tensor, "_local_tensor", tensor)  # of a sharded one
    is_plain = type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
    if not is_plain or tensor.layout != torch.strided or tensor.is_meta:
        return None
    return tensor.untyped_storage()


def measure(session: Session, first: Callable[[], None]) -> dict[str, Any]:
    """`first` is called on the job's thread, before torch's history is switched on."""
    if not session.torch.cuda._initialized:
        return {"devices": [], "snapshots": [], "places": [], "cells": {}}
    history = History(session.torch)
    snapshots = Snapshots(session.torch, session.steps, session.allocator, session.thread)

    def start() -> None:
        if not session.allocator.is_safe():
            raise Refusal(OWN_ALLOCATOR)
        first()
        history.start()

    def count() -> Any:
        allocations = snapshots.count_allocations() if history.is_ours else None
        if allocations is not NOT_NOW:
            history.keep_only_state()
            if session.whole_steps:
                snapshots.watch_backward()
        return allocations

    taken: list[dict[str, Any]] = []
    try:
        session.between_steps(start)
        end = monotonic() + session.seconds
        session.rest(0 if session.whole_steps else COUNT_FOR)
        allocations = session.between_steps(count)
        while True:
            pause = taken[-1]["took"] / MOST_OVERHEAD if taken else 0
            session.rest(min(max(session.seconds / SNAPSHOTS, pause), end - monotonic()))
            if monotonic() >= end:
                break
            taken.append(session.between_steps(snapshots.take))
            lines.stop_tracing()
        last, devices = session.between_steps(snapshots.take_last)
    finally:
        lines.stop_tracing()
        TASKS.submit(Task(history.stop))
    return {**snapshots.answer([*taken, last], devices, session.whole_steps), "allocations": allocations}
