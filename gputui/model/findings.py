"""What holds a GPU back."""

from dataclasses import dataclass

from gputui.model.stacks import Call


@dataclass(frozen=True, slots=True)
class Finding:
    id: str
    host: str
    gpus: tuple[int, ...]
    pids: tuple[int, ...]
    summary: str
    evidence: tuple[str, ...] = ()
    advice: str = ""
    location: Call | None = None
    weight: float = 0  # roughly the share of a GPU that it wastes; findings are ranked by it
    times: tuple[tuple[float, float], ...] = ()  # when it held, in a recording
