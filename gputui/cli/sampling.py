"""What `top` and `record` share: sampling a process or a command, and outlasting the command."""

import signal
import subprocess
import threading
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import closing

from gputui import signals
from gputui.cli import output
from gputui.environment import as_given
from gputui.errors import Failure
from gputui.render import formats
from gputui.requests import FindProcess, SampleStacks, Target
from gputui.sources.local import LocalSource
from gputui.state.tally import Tally
from gputui.tools import launch

WINDOW = 1.0
SHORTEST_WINDOW = 0.2
RETRY_AFTER = 0.05


def sample_and_deliver(arguments: Namespace, seconds: float | None, deliver: Callable[[Tally, int], None]) -> int:
    """Ctrl-C ends the sampling and keeps the samples."""
    stop = threading.Event()
    signals.handle((signal.SIGINT, signal.SIGTERM), lambda _: stop.set())
    if not arguments.job_command:
        deliver(_sample(arguments.pid, seconds, arguments.workers, stop), arguments.pid)
        return 0
    child = launch.start(arguments.job_command, launch.with_hook(as_given()), arguments.json)
    try:
        deliver(_sample(child.pid, seconds, True, stop, child), child.pid)
    except Failure as failure:
        output.tell(str(failure))
    finally:
        status = launch.exit_status(child)
    return status


def _sample(
    pid: int,
    seconds: float | None,
    workers: bool,
    stop: threading.Event,
    child: "subprocess.Popen[bytes] | None" = None,
) -> Tally:
    tally, failure = Tally(), Failure(f"Process {pid} ran no Python code while it was sampled.")
    end = time.monotonic() + (seconds or float("inf"))
    with closing(LocalSource()) as source, output.progress(quiet=child is not None) as show:
        target = Target.of(source.ask(FindProcess(source.host, pid)))
        while not stop.is_set() and ((left := end - time.monotonic()) >= SHORTEST_WINDOW or not tally.seconds):
            goal = f" of {formats.duration(seconds)}" if seconds else ""
            show(f"{tally.samples()} samples in {formats.duration(tally.seconds)}{goal}; Ctrl-C ends and keeps them")
            try:
                tally.add(
                    source.ask(SampleStacks(source.host, target, min(max(left, SHORTEST_WINDOW), WINDOW), workers))
                )
            except Failure as error:
                failure = error
                # A command may still be on its way to Python, through a shell or a launcher.
                if child is None or child.poll() is not None or left <= 0:
                    break
                stop.wait(RETRY_AFTER)
    if not tally.samples():
        if child and child.poll() is not None:
            raise Failure(f"The command ended before any Python code could be sampled. {failure}")
        raise failure
    return tally
