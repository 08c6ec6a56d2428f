"""`gputui nsys`."""

import os
import re
import signal
import threading
import time
from argparse import Namespace
from functools import partial

from gputui.cli import output
from gputui.cli.stats import print_summary
from gputui.host import targets
from gputui.launch import start
from gputui.launch.descriptors import STDERR, STDOUT, release
from gputui.launch.sidecar import POLL, Job, Sidecar
from gputui.model.requests import Target
from gputui.nsys.arming import SESSION_PREFIX, armed_session, new_session_name, widen_cpu_sampling
from gputui.nsys.capturing import RunningCapture, configured_nsys, session_of
from gputui.system import files, signals
from gputui.system.errors import Failure, UsageError
from gputui.views import capture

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
    if options and (found := nsys.session(session)) and found.name.startswith(SESSION_PREFIX):
        options = _for_a_job_that_we_armed(options)
    running = RunningCapture(nsys, session, stem, arguments.delay, arguments.duration or DEFAULT_SECONDS, options)
    signals.handle([signal.SIGINT], lambda _: running.end())
    with output.progress() as show:
        while not running.task.wait(0.2):
            show(capture.progress(running.state, time.time()))
    _deliver(running, arguments.json)
    return 0


def _of_command(arguments: Namespace, stem: str) -> int:
    capturer = Sidecar(partial(_capture_job, arguments, stem), keeps=[STDOUT])
    return start.profiled(arguments.job_command, capturer, output_to_stderr=arguments.json)


def _capture_job(arguments: Namespace, stem: str, job: Job) -> int:
    """The session is held to the job's end, since it may be captured again."""
    nsys, session = configured_nsys(), new_session_name()
    at_launch, options = nsys.split_options(arguments.nsys_options)
    options = _for_a_job_that_we_armed(options)
    with armed_session(nsys, session, at_launch) as variables:
        running = RunningCapture(nsys, session, stem, arguments.delay, arguments.duration, options)
        while not arguments.delay and running.state.stage == "waiting" and not running.task.wait(0.01):
            continue
        if running.state.error:
            raise Failure(f"{running.state.error} The job was not started.")
        signals.handle([signal.SIGINT, signal.SIGTERM], lambda _: running.end())
        job.start(variables)
        status = None
        while not job.has_ended():
            if status is None and running.task.wait():
                status = _deliver_and_let_go(running, arguments.json)
            time.sleep(POLL)
    if status is None:
        running.task.wait(threading.TIMEOUT_MAX)
        status = _deliver_and_let_go(running, arguments.json)
    return status


def _for_a_job_that_we_armed(options: list[str]) -> list[str]:
    widened = widen_cpu_sampling(options)
    if widened != options:
        output.tell(
            "A job armed by gputui is not in nsys's process tree, so the CPUs are sampled system-wide. "
            "If nsys may not do that here, start the job with plain `nsys launch`."
        )
    return widened


def _deliver_and_let_go(running: RunningCapture, as_json: bool) -> int:
    try:
        _deliver(running, as_json)
    except Failure as failure:
        output.tell(str(failure))
        return failure.status
    except BrokenPipeError:
        pass
    finally:
        release(STDOUT)
        release(STDERR)
    return 0


def _deliver(running: RunningCapture, as_json: bool) -> None:
    if running.state.stage != "done":
        raise Failure(running.state.error or "The capture ended before it began.")
    print_summary(running.state.report, as_json)
