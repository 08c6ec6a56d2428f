"""The line that names the host."""

from gputui.model.frame import Frame
from gputui.stacks.groups import spans
from gputui.system import formats
from gputui.views.spans import Line, joined, line_cells, spread


def header(frame: Frame, width: int | None, badges: Line | None = None) -> Line:
    """Without a width, nothing is dropped or pushed to the right."""
    load: Line = [("CPU ", "muted"), (f"{formats.percent(frame.cpu):>4}", ""), ("  RAM ", "muted")]
    load.append((formats.used_of(frame.ram_used, frame.ram_total) + " ", ""))
    facts: list[Line] = [[(frame.host, "bold")]]
    for job in (found for found in frame.allocations if found.job == frame.job):
        remaining = f", {formats.duration(job.ends - frame.time)} left" if job.ends else ""
        cards = f", GPU {spans(job.gpus)}" if job.gpus else ""
        facts.append(
            [(f"job {job.job}{cards}", ""), (remaining, "warn" if job.ends and job.ends - frame.time < 900 else "")]
        )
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
