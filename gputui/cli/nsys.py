"""`gputui nsys`."""

import os
import re
import signal
import time
from argparse import Namespace

from gputui import files, signals
from gputui.cli import output
from gputui.cli.stats import print_summary
from gputui.collect import targets
from gputui.environment import as_given
from gputui.errors import Failure, UsageError
from gputui.nsys.arming import ArmedJob, new_session_name
from gputui.nsys.capturing import RunningCapture, configured_nsys, session_of
from gputui.render import capture
from gputui.requests import Target
from gputui.tools import launch

DEFAULT_SECONDS = 5.0


def run(arguments: Namespace) -> int:
    stem = re.sub(r"\.(nsys-rep|qdrep|sqlite)$", "", os.path.expanduser(arguments.output))
    stem = os.path.join(stem, "report") if os.path.isdir(stem) else stem
    files.check_writable(stem + ".nsys-rep")
    return _of_command(arguments, stem) if arguments.job_command else _of_process(arguments, stem)


def _of_process(arguments: Namespace, stem: str) -> int:
    nsys, session = session_of(Target.of(targets.find(arguments.pid)))
    at_launch, options = nsys.split_options(arguments.nsys_options)
    if at_launch:
        raise UsageError(f"nsys takes {at_launch[0]} only when a job starts. Give it to `gputui run --nsys`.")
    running = RunningCapture(nsys, session, stem, arguments.delay, arguments.duration or DEFAULT_SECONDS, options)
    signals.handle([signal.SIGINT], lambda _: running.end())
    with output.progress() as show:
        while not running.task.wait(0.2):
            show(capture.progress(running.state, time.time()))
    _deliver(running, arguments.json)
    return 0


def _of_command(arguments: Namespace, stem: str) -> int:
    nsys, session = configured_nsys(), new_session_name()
    at_launch, options = nsys.split_options(arguments.nsys_options)
    job = ArmedJob(nsys, session, arguments.job_command, launch.with_hook(as_given()), at_launch)
    running = RunningCapture(nsys, session, stem, arguments.delay, arguments.duration, options)
    while not arguments.delay and running.state.stage == "waiting" and not running.task.wait(0.01):
        continue
    if running.state.error:
        job.abandon()
        raise Failure(f"{running.state.error} The job was not started.")
    job.release(arguments.json)
    try:
        running.task.wait(86400 * 365)
        _deliver(running, arguments.json)
    except Failure as failure:
        output.tell(str(failure))
        return job.wait() or 1
    finally:
        if cause := job.cause_of_death():
            output.tell(cause)
    return job.wait()


def _deliver(running: RunningCapture, as_json: bool) -> None:
    if running.state.stage != "done":
        raise Failure(running.state.error or "The capture ended before it began.")
    print_summary(running.state.report, as_json)
