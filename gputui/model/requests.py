"""The fixed set of things that a Source can be asked, each with the type of its answer."""

from dataclasses import dataclass, field
from typing import Generic, Literal, TypeVar

from gputui.model.captures import Capture, Captures, CaptureSummary
from gputui.model.cluster import Cluster
from gputui.model.findings import Finding
from gputui.model.frame import Process
from gputui.model.series import Logdirs, Scalars, ScalarUpdate, View
from gputui.model.stacks import Dumps, Profile

Answer = TypeVar("Answer")

# None is a value the card does not have. Where a number is due, text says why the driver gave none.
Reading = int | float | str | None

SignalName = Literal["SIGTERM", "SIGKILL", "SIGINT"]


@dataclass(frozen=True)
class Request(Generic[Answer]):
    host: str


@dataclass(frozen=True, slots=True)
class Target:
    """A process, pinned by its start time so that a reused PID never matches."""

    pid: int
    start_ticks: int | None
    outside: bool = False

    @classmethod
    def of(cls, process: Process) -> "Target":
        return cls(process.pid, process.start_ticks, process.origin == "outside")


@dataclass(frozen=True, slots=True)
class GpuDetails:
    host: str
    time: float
    gpu: int
    readings: dict[str, Reading] = field(default_factory=dict)


@dataclass(frozen=True)
class ReadGpu(Request[GpuDetails]):
    gpu: int
    groups: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class ProcessDetails:
    cwd: str | None = None
    executable: str | None = None
    threads: int | None = None
    cores: int | None = None  # how many it may use
    cuda_variables: dict[str, str] | None = None  # None when the environment is not readable
    open_minors: tuple[int, ...] = ()


@dataclass(frozen=True)
class ReadProcess(Request[ProcessDetails]):
    target: Target


@dataclass(frozen=True)
class ReadEnvironment(Request[dict[str, str]]):
    """Secrets are masked before the answer leaves its host."""

    target: Target


@dataclass(frozen=True)
class SendSignal(Request[None]):
    target: Target
    signal: SignalName


@dataclass(frozen=True)
class FindProcess(Request[Process]):
    pid: int


@dataclass(frozen=True)
class DumpStacks(Request[Dumps]):
    """With no targets, every GPU process of the user, and its workers. A failure is in the dump that it concerns."""

    targets: tuple[Target, ...] = ()
    native: bool = False
    locals: bool = False
    workers: int | None = None  # at most this many of each rank
    job: str | None = None  # leaves out the processes of other Slurm jobs


@dataclass(frozen=True)
class SampleStacks(Request[Profile]):
    target: Target
    seconds: float = 1.0
    workers: bool = False
    most_workers: int = 31


@dataclass(frozen=True)
class FindLogdirs(Request[Logdirs]):
    target: Target


@dataclass(frozen=True)
class ReadScalars(Request[Scalars]):
    """Answers at once with what is loaded so far."""

    folder: str
    view: View


@dataclass(frozen=True)
class TailScalars(Request[ScalarUpdate]):
    """The points written since the last request with this `reader`, thinned where there are many."""

    folder: str
    reader: str


@dataclass(frozen=True)
class StartCapture(Request[Capture]):
    """Answers at once. The capture goes on by itself, and ends cleanly even if gputui does not."""

    target: Target
    seconds: float


@dataclass(frozen=True)
class LaunchCapture(Request[Capture]):
    """Starts a new job. Only for this machine: an agent runs no command."""

    command: tuple[str, ...]
    folder: str
    cards: str  # for CUDA_VISIBLE_DEVICES
    delay: float
    seconds: float


@dataclass(frozen=True)
class ListCaptures(Request[Captures]):
    cancel: str | None = None  # the report of one to give up first


@dataclass(frozen=True)
class ReadCapture(Request[CaptureSummary]):
    report: str


@dataclass(frozen=True)
class ReadCluster(Request[Cluster]):
    """May be asked at any rate: the controller is asked seldom."""


@dataclass(frozen=True)
class ReadFindings(Request[list[Finding]]):
    """Of a recording: those that held around the moment being shown."""
