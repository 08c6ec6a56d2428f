"""What `--once` prints."""

from gputui.model import Frame
from gputui.render.gpus import gpu_table, units_of
from gputui.render.header import header
from gputui.render.processes import no_processes, process_table
from gputui.render.spans import Line, wrap
from gputui.state.process_rows import Listing, process_rows


def snapshot_lines(frame: Frame, width: int) -> list[Line]:
    top = [header(frame, None)]
    if warning := frame.error or frame.note:
        top += wrap(warning, width, "warn")
    if not frame.gpus:
        return top
    gpus = gpu_table(frame, units_of(frame), width)
    rows = process_rows(frame, Listing())
    processes = process_table(frame, rows, width)
    listed = [processes.heading(), *processes.lines()] if rows else [[(" " + no_processes(frame), "muted")]]
    return [*top, gpus.heading(), *gpus.lines(), [], *listed]
