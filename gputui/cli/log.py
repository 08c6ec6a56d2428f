"""`gputui --log`."""

import os
import signal
import threading
from argparse import Namespace
from collections.abc import Callable
from contextlib import closing

from gputui.cli import output
from gputui.cli.targets import open_source
from gputui.config.settings import load_settings
from gputui.gpu.selection import narrow
from gputui.recording.flight import FlightOptions
from gputui.recording.recorder import Recorder, default_name
from gputui.system import files, signals
from gputui.system.errors import Failure

SLURM_EVERY = 300.0  # many recorders may run at once, and nobody is looking


def run(arguments: Namespace, began: Callable[[Callable[[], None]], None] | None = None) -> int:
    """`began` is called once the first frame is in, and is given a way to stop the recording."""
    source = open_source(arguments, arguments.interval or load_settings().interval, SLURM_EVERY)
    _end_on_signals(source.close)
    with closing(source):
        frames = source.snapshots()
        first = next((frame for frame in frames if frame.gpus), frames[0])
        if (first.gpus and not narrow(first, arguments.ids).gpus) or all(frame.uid is None for frame in frames):
            raise Failure(f"{first.host}: {narrow(first, arguments.ids).error}")
        path = os.path.expanduser(arguments.log)
        if not path or (path != files.STANDARD_STREAM and os.path.isdir(path)):
            path = os.path.join(path, default_name(first.host, arguments.job))
        if source.warning:
            output.tell(source.warning)
        options = FlightOptions(
            arguments.stall_after, None if arguments.no_stack_samples else arguments.stack_every, arguments.logdir
        )
        with closing(Recorder(source, path, options, output.tell)) as recorder:
            if first.error:
                output.tell(f"{first.error} Recording the host and your Python processes meanwhile.")
            if not began:
                output.tell(f"Recording to {recorder.path}")
            if arguments.duration:
                timer = threading.Timer(min(arguments.duration, threading.TIMEOUT_MAX), source.close)
                timer.daemon = True
                timer.start()
            for frame in source.frames():
                recorder.add(narrow(frame, arguments.ids))
                if began:
                    began(source.close)
                    began = None
        return int(recorder.failed)


def _end_on_signals(end: Callable[[], None]) -> None:
    ending = [signal.SIGINT, signal.SIGTERM, signal.SIGXCPU]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        ending.append(signal.SIGHUP)
    signals.handle(ending, lambda _: end())
    for number in (signal.SIGUSR1, signal.SIGUSR2):  # Slurm's calls for a checkpoint are for the job
        signal.signal(number, signal.SIG_IGN)
