"""All that a diagnosis is made from."""

from dataclasses import dataclass, field

from gputui.model.frame import Frame
from gputui.model.probe import Facts, Lines, Memory
from gputui.model.stacks import Profile


@dataclass
class Evidence:
    frames: list[Frame] = field(default_factory=list)  # of any hosts, each host's in order
    profiles: list[Profile] = field(default_factory=list)
    errors: dict[tuple[str, int], str] = field(default_factory=dict)  # why a process has no profile
    measured: list[Facts | Lines | Memory] = field(default_factory=list)  # inside the jobs
    unmeasured: dict[tuple[str, int], str] = field(default_factory=dict)  # why a process was not
    everyone: bool = False  # other users' processes are judged too
