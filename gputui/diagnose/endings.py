"""Concludes how a job ended, from what its recorders saw on all its nodes."""

import re
import signal
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from gputui.diagnose import deaths
from gputui.model.endings import Cause, Death, Ending, Exit, Holder, Launch, OutOfMemory
from gputui.model.events import CARD_FAULTS, Event
from gputui.model.findings import Member
from gputui.model.frame import Frame
from gputui.model.stacks import Dump, Dumps
from gputui.stacks import groups
from gputui.system import formats

LAST_FRAMES, MOST_KEPT = 8, 600
TOGETHER = 60.0  # seconds within which tasks count as launched together
JUST_BEFORE = 120.0  # a launcher gives its other ranks half a minute, and a rank may take as long to exit
KILL_IS_NOTICED = 45.0  # between the kernel's kill and a launcher's word on it
TOLD_EVENTS = CARD_FAULTS | {"stall", "oom-kill", "time-limit", "cancel", "signal", "nan", "memory"}
NEARLY_FULL = 0.9
LARGE_SHARE = 0.05  # of the tensors; a line that holds less is not named as the one that filled the card
SHELLS_SIGNAL = 128
ALLOWED = re.compile(r"([\d.]+ [KMG]iB) allowed;")  # in torch's error, where the job has a limit of its own


@dataclass
class Node:
    """One host's part in the last run."""

    launches: dict[int, Launch] = field(default_factory=dict)
    exits: dict[int, Exit] = field(default_factory=dict)
    deaths: deque[Death] = field(default_factory=lambda: deque(maxlen=MOST_KEPT))
    out_of_memory: deque[tuple[OutOfMemory, Frame | None]] = field(default_factory=lambda: deque(maxlen=16))
    events: deque[Event] = field(default_factory=lambda: deque(maxlen=MOST_KEPT))
    frames: deque[Frame] = field(default_factory=lambda: deque(maxlen=LAST_FRAMES))
    dumps: Dumps | None = None

    @property
    def start(self) -> float:
        return max(launch.time for launch in self.launches.values())

    @property
    def end(self) -> float:
        times = [exit.time for exit in self.exits.values()] + [frame.time for frame in self.frames]
        return max(times, default=self.start)


class EndingFinder:
    """Takes a recording's messages in order. Of a job that was requeued, the last run counts."""

    def __init__(self) -> None:
        self._nodes: dict[str, Node] = {}

    def add(self, message: object) -> None:
        if isinstance(message, Launch):
            known = self._nodes.get(message.host)
            if known is None or known.exits or abs(message.time - known.start) > TOGETHER:
                self._nodes[message.host] = Node()
            self._nodes[message.host].launches[message.pid] = message
        elif node := self._nodes.get(getattr(message, "host", "")):
            _add(node, message)

    def ending(self) -> Ending | None:
        """None if nothing was launched."""
        if not self._nodes:
            return None
        latest = max(node.start for node in self._nodes.values())
        return _Run([node for node in self._nodes.values() if node.end >= latest - TOGETHER]).ending()


def _add(node: Node, message: object) -> None:
    if isinstance(message, Frame):
        if len(node.exits) < len(node.launches):
            node.frames.append(message)
    elif isinstance(message, Exit):
        node.exits[message.pid] = message
    elif isinstance(message, Death):
        node.deaths.append(message)
    elif isinstance(message, OutOfMemory):
        node.out_of_memory.append((message, node.frames[-1] if node.frames else None))
    elif isinstance(message, Event | Dumps):
        if isinstance(message, Event) and message.kind in TOLD_EVENTS:
            node.events.append(replace(message, dumps=()))
        launched = {process.pid for frame in node.frames for process in frame.processes if process.launched}
        of_the_job = tuple(dump for dump in message.dumps if dump.main and (dump.worker_of or dump.pid) in launched)
        if of_the_job:
            node.dumps = Dumps(message.host, message.time, of_the_job)


def _failures(node: Node) -> Iterator[Death]:
    """Those that can have ended the command. One that it outlived is only an event."""
    for launch in node.launches.values():
        exit = node.exits.get(launch.pid)
        if exit and exit.status == 0:
            continue
        told = [death for death in node.deaths if death.time >= (exit.time if exit else node.end) - JUST_BEFORE]
        own = [death for death in node.deaths if death.pid == launch.pid]
        if exit is None:
            yield from told if own else ()
            continue
        if own and not deaths.follows_another(own[-1]):
            told = [death for death in told if death.rank is not None]
        elif exit.signal and not own:
            told = []
        yield from (*told, *own)
        if exit.status or exit.signal:
            yield Death(exit.host, exit.time, exit.pid, launch.rank, (), exit.status, exit.signal, relayed=True)


class _Run:
    def __init__(self, nodes: list[Node]) -> None:
        self._nodes = {next(iter(node.launches.values())).host: node for node in nodes}
        self._launches = [launch for node in nodes for launch in node.launches.values()]
        self._exits = [exit for node in nodes for exit in node.exits.values()]
        # A process's own word comes before its launcher's.
        by_process: dict[tuple[str, int], Death] = {}
        for death in sorted((death for node in nodes for death in _failures(node)), key=lambda each: each.relayed):
            by_process.setdefault((death.host, death.pid), death)
        self._failures = sorted(by_process.values(), key=self._order)

    def _order(self, death: Death) -> tuple[bool, bool, float]:
        is_a_wrapper = self._is_the_command(death) and not death.raised and not death.signal
        return deaths.follows_another(death), is_a_wrapper, death.time

    def _is_the_command(self, death: Death) -> bool:
        return death.pid in self._nodes[death.host].launches

    def ending(self) -> Ending:
        first = self._failures[0] if self._failures else None
        stop = next((event for event in self._events() if event.kind in ("time-limit", "cancel")), None)
        if stop and (first is None or deaths.follows_another(first) or first.time >= stop.time - 1):
            ending = self._stopped(stop, first)
        elif first:
            ending = self._failed(first)
        elif len(self._exits) < len(self._launches):
            ending = self._unseen()
        else:
            ending = self._finished()
        return ending if ending.cause == "finished" else self._with_circumstances(ending)

    def _events(self) -> list[Event]:
        return sorted((event for node in self._nodes.values() for event in node.events), key=lambda each: each.time)

    def _exit_on(self, host: str) -> Exit | None:
        exits = self._nodes[host].exits.values()
        return next((exit for exit in exits if exit.status != 0), next(iter(exits), None))

    def _plain(self, cause: Cause | None, time: float, summary: str, host: str) -> Ending:
        launch, exit = next(iter(self._nodes[host].launches.values())), self._exit_on(host)
        member = Member(host, exit.pid if exit else launch.pid, launch.rank)
        return Ending(cause, time, summary, member, exit.status if exit else None, exit.signal if exit else None)

    def _after(self, time: float) -> str:
        return f"after {formats.duration(time - min(launch.time for launch in self._launches))}"

    def _finished(self) -> Ending:
        last = max(self._exits, key=lambda exit: (exit.status is None, exit.time))
        if last.status is None:
            return self._plain(None, last.time, f"The job ended {self._after(last.time)}; how was not seen.", last.host)
        return self._plain("finished", last.time, f"The job finished {self._after(last.time)}.", last.host)

    def _unseen(self) -> Ending:
        host, node = next(each for each in self._nodes.items() if len(each[1].exits) < len(each[1].launches))
        where = f" on {host}" if len(self._nodes) > 1 else ""
        summary = f"The end was not seen: the recording{where} stops {self._after(node.end)}."
        fact = "Either the job still runs, or the recorder was killed with it, as when a node or a container goes down."
        return replace(self._plain(None, node.end, summary, host), facts=(fact,))

    def _stopped(self, stop: Event, first: Death | None) -> Ending:
        cause: Cause = "time-limit" if stop.kind == "time-limit" else "signal"
        ending = self._plain(cause, stop.time, f"{stop.text}, {self._after(stop.time)}.", stop.host)
        return replace(ending, signal=ending.signal or (first and first.signal) or signal.SIGTERM.value)

    def _failed(self, first: Death) -> Ending:
        cause, what = deaths.cause_of(first), deaths.what_happened(first)
        node, facts = self._nodes[first.host], []
        if first.signal == signal.SIGKILL or first.status == SHELLS_SIGNAL + signal.SIGKILL:
            kills = (event for event in node.events if event.kind == "oom-kill")
            if any(-2 <= first.time - kill.time <= KILL_IS_NOTICED for kill in kills):
                cause, what = "host-out-of-memory", "was killed by the kernel for want of host memory"
            else:
                facts.append(
                    "Who sent it was not seen. The kernel counted no kill for want of memory, or does not say."
                )
        if first.signal in deaths.CRASHES:
            facts.append("With PYTHONFAULTHANDLER=1, Python prints the line of a crash on the job's standard error.")
        if first.status and first.status - SHELLS_SIGNAL in list(signal.Signals):
            facts.append(
                f"A shell gives that status when {formats.signal_name(first.status - SHELLS_SIGNAL)} ends a command."
            )
        elif cause == "status":
            facts.append("No exception reached Python's top level, so the cause is in the job's own output.")
        if deaths.follows_another(first) and cause == "exception":
            facts.append("That error is about another process, whose own failure was not seen.")
        followers = [each for each in self._failures[1:] if each.rank is not None and each.rank != first.rank]
        ending = self._plain(cause, first.time, f"{self._name(first)} {what}, {self._after(first.time)}.", first.host)
        ending = replace(
            ending,
            member=Member(first.host, first.pid, first.rank),
            signal=first.signal or ending.signal,
            raised=first.raised,
            location=deaths.location_of(first.raised),
            facts=tuple(facts),
            is_first_hand=not deaths.follows_another(first),
            followers=tuple(Member(each.host, each.pid, each.rank) for each in followers),
        )
        return _with_gpu_memory(ending, node) if cause == "gpu-out-of-memory" else ending

    def _name(self, death: Death) -> str:
        where = f" on {death.host}" if len(self._nodes) > 1 else ""
        if death.rank is None and self._is_the_command(death):
            return f"The job{where}"
        return formats.sentence(groups.who([death])) + where

    def _with_circumstances(self, ending: Ending) -> Ending:
        node = self._nodes[ending.member.host]
        events = [event for event in self._events() if -5 <= ending.time - event.time <= JUST_BEFORE]
        taken = [each.dumps for each in self._nodes.values() if each.dumps]
        dumps: tuple[Dump, ...] = tuple(dump for each in taken for dump in each.dumps)
        frames = tuple(frame for frame in node.frames if frame.time <= ending.time + 1) or tuple(node.frames)
        return replace(
            ending,
            facts=(*ending.facts, *_ram(frames, always=ending.cause == "host-out-of-memory")),
            events=tuple(event for event in events if not ending.summary.startswith(event.text)),
            dumps=dumps,
            dumps_time=min((each.time for each in taken), default=None),
            frames=frames,
        )


def _with_gpu_memory(ending: Ending, node: Node) -> Ending:
    if allowed := next(filter(None, (ALLOWED.search(each.message) for each in ending.raised)), None):
        fact = f"torch was allowed only {allowed[1]} of the card, as after set_per_process_memory_fraction."
        ending = replace(ending, facts=(*ending.facts, fact))
    recent = [each for each in node.out_of_memory if 0 <= ending.time - each[0].time <= JUST_BEFORE]
    recent = [each for each in recent if each[0].pid == ending.member.pid]
    if not recent:
        fact = "What held the card was not measured: that takes torch's own allocator, and the probe."
        return replace(ending, facts=(*ending.facts, fact), holders=_holders(node.frames, ending.member.pid, None))
    event, frame = recent[-1]
    if event.memory is None:  # it ran out too often for a snapshot of each
        event = replace(event, memory=next((each.memory for each, _ in reversed(recent) if each.memory), None))
    holders = _holders([frame] if frame else [], event.pid, event.ordinal)
    devices = [each for each in (event.memory.devices if event.memory else ()) if each.ordinal == event.ordinal]
    lines = [own.memory for each in devices for own in each.lines if own.memory.bytes >= LARGE_SHARE * each.allocated]
    largest = max(lines, key=lambda line: line.bytes, default=None)
    return replace(ending, out_of_memory=event, holders=holders, largest=largest)


def _holders(frames: Sequence[Frame], pid: int, ordinal: int | None) -> tuple[Holder, ...]:
    for frame in reversed(frames):
        uses = [use for process in frame.processes if process.pid == pid for use in process.gpus]
        uses = [use for use in uses if use.torch and use.torch.ordinal == ordinal] or uses
        if units := {(use.gpu, use.mig) for use in uses}:
            return tuple(
                Holder(process.pid, process.user, use.memory, process.launched)
                for process in frame.processes
                for use in process.gpus
                if process.pid != pid and (use.gpu, use.mig) in units
            )
    return ()


def _ram(frames: tuple[Frame, ...], always: bool) -> Iterator[str]:
    """Unless it is the cause, only where it was nearly used up."""
    for owner, readings in (
        ("Its control group", [(frame.group_ram_used, frame.group_ram_limit) for frame in frames]),
        ("The machine", [(frame.ram_used, frame.ram_total) for frame in frames]),
    ):
        used, limit = max(((used, limit) for used, limit in readings if used and limit), default=(0, 1))
        if used and (always or used >= NEARLY_FULL * limit):
            yield f"{owner} used up to {formats.size(used)} of its {formats.size(limit)} of RAM in the last samples."
