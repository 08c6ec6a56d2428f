"""`gputui -q`, with nvidia-smi's flags and exit codes."""

import signal
import threading
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial

from gputui.cli import output
from gputui.export.query import SECTIONS, Values, groups_for, report
from gputui.gpu import driver, nvml
from gputui.gpu.selection import named_gpus
from gputui.model.frame import Frame, Gpu
from gputui.model.requests import ReadGpu
from gputui.sources.local import LocalSource
from gputui.system import background, files, signals
from gputui.system.errors import Failure, UsageError
from gputui.system.ticks import ticks
from gputui.system.units import SHORTEST_INTERVAL

NO_DEVICE = 6
CANNOT_WRITE = 255
# nvidia-smi exits with NVML's own code for these.
STATUS_OF = {driver.NO_CARDS: NO_DEVICE} | {
    cause: code for code, cause in driver.CAUSES.items() if code != nvml.UNKNOWN
}


def run(arguments: Namespace) -> int:
    sections = [name.lower() for name in arguments.display or ()]
    if unknown := [name for name in sections if name not in SECTIONS]:
        raise UsageError(f"-d {unknown[0]}: no such section. The sections are {', '.join(SECTIONS).upper()}.")
    interval = arguments.loop_ms / 1000 if arguments.loop_ms else arguments.loop
    stop = threading.Event()
    signals.handle([signal.SIGTERM], lambda _: stop.set())
    with closing(LocalSource()) as source:
        reports = (_report(source, arguments.ids, sections) for _ in ticks(max(interval or 0, SHORTEST_INTERVAL), stop))
        first = next(reports)  # before the file is opened, so that a bad -i leaves it as it was
        with _destination(arguments.filename) as write:
            write(first)
            if interval:
                with suppress(KeyboardInterrupt):  # the way to end a loop
                    for text in reports:
                        write(text)
    return 0


def _report(source: LocalSource, ids: Sequence[str], sections: Sequence[str]) -> str:
    frame = source.snapshot(rates=False)
    if not frame.gpus:
        raise Failure(frame.error or "", STATUS_OF.get(frame.error or "", CANNOT_WRITE))
    gpus = named_gpus(frame.gpus, ids) if ids else frame.gpus
    if not gpus:
        raise Failure(f"No devices were found for -i {','.join(ids)}. `gputui --once` lists them.", NO_DEVICE)
    tasks = [background.start(partial(_read, source, frame, gpu, groups_for(sections))) for gpu in gpus]
    cards = [(gpu, task.result(2 * driver.DETAILS_DEADLINE)) for gpu, task in zip(gpus, tasks, strict=True)]
    return report(frame, cards, sections)


def _read(source: LocalSource, frame: Frame, gpu: Gpu, groups: tuple[str, ...]) -> Values | str:
    """The card's readings, or why there are none."""
    if gpu.error:
        return f"GPU {gpu.index}: {gpu.error}"
    try:
        return source.ask(ReadGpu(frame.host, gpu.index, groups)).readings
    except Failure as failure:
        return str(failure)


@contextmanager
def _destination(path: str | None) -> Iterator[Callable[[str], object]]:
    if path is None or path == files.STANDARD_STREAM:
        yield output.write
        return
    try:
        with open(path, "w", encoding="utf-8", buffering=1) as file:
            yield file.write
    except OSError as error:
        raise Failure(f"Cannot write {path}: {error.strerror}.", CANNOT_WRITE) from None
