"""Something that happened, as a recording keeps it."""

from dataclasses import dataclass

from gputui.model.stacks import Dump

FAULTS = frozenset({"stall", "xid", "throttle", "lost"})
ROUTINE = frozenset({"start", "exit"})


@dataclass(frozen=True, slots=True)
class Event:
    host: str
    time: float
    kind: str
    text: str = ""
    gpu: int | None = None
    pid: int | None = None
    seconds: float | None = None  # how long it had lasted
    dumps: tuple[Dump, ...] = ()
