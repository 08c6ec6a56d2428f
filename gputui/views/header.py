"""The line that names the host."""

from gputui.model.frame import Allocation, Frame
from gputui.stacks.groups import spans
from gputui.system import formats
from gputui.views.spans import Line, joined, line_cells, spread

ENDING_SOON = 900  # seconds


def _job(job: Allocation, now: float) -> Line:
    cards = f", GPU {spans(job.gpus)}" if job.gpus else ""
    line: Line = [(f"job {job.job}{cards}", "")]
    if job.ends:
        line.append((f", {formats.duration(job.ends - now)} left", "warn" if job.ends - now < ENDING_SOON else ""))
    return line


def header(frame: Frame, width: int | None, badges: Line | None = None) -> Line:
    """Without a width, nothing is dropped or pushed to the right."""
    load: Line = [("CPU ", "muted"), (f"{formats.percent(frame.cpu):>4}", ""), ("  RAM ", "muted")]
    load.append((formats.used_of(frame.ram_used, frame.ram_total) + " ", ""))
    facts: list[Line] = [[(frame.host, "bold")]]
    if job := next((found for found in frame.allocations if found.job == frame.job), None):
        facts.append(_job(job, frame.time))
    facts += [
        [(f"{name} {value}", "muted")] for name, value in (("driver", frame.driver), ("CUDA", frame.cuda)) if value
    ]
    while True:
        left: Line = [(" gputui  ", "accent bold"), *(badges or ()), *joined(facts, (" · ", "muted"))]
        if width is None:
            return [*left, ("   ", ""), *load]
        if len(facts) == 1 or line_cells(left) + line_cells(load) < width:
            return spread(left, load, width)
        facts.pop()
