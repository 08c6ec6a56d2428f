"""`gputui run`."""

import signal
import threading
from argparse import Namespace
from collections.abc import Callable
from functools import partial

from gputui.cli import output
from gputui.launch import descriptors, start
from gputui.launch.sidecar import Job, Sidecar
from gputui.probe import launch
from gputui.system import background
from gputui.system.errors import Failure

RECORDER_WAIT = 5.0


def run(arguments: Namespace) -> int:
    if arguments.print_hook:
        output.write(launch.HOOK_FOLDER + "\n")
        return 0
    if launch.misses_the_hook(arguments.job_command):
        output.tell("This container will not get the hook. The manual's page on permissions shows how to pass it in.")
    sidecars = []
    if arguments.nsys:
        sidecars.append(Sidecar(partial(_hold_session, arguments)))
    if arguments.log is not None:
        sidecars.append(Sidecar(partial(_record, arguments), descriptors.named_by(arguments.log), RECORDER_WAIT))
    return start.in_place(arguments.job_command, sidecars)


def _hold_session(arguments: Namespace, job: Job) -> int:
    # At the top of the file, these would double the time in which a plain `gputui run` starts its job.
    from gputui.nsys.arming import armed_session, new_session_name
    from gputui.nsys.capturing import configured_nsys

    for number in (signal.SIGINT, signal.SIGTERM):  # a job may go on after them, and the session ends with the job
        signal.signal(number, signal.SIG_IGN)
    session = arguments.nsys_session or new_session_name()
    with armed_session(configured_nsys(), session, arguments.nsys_options) as variables:
        job.start(variables)
        job.wait()
        descriptors.release(descriptors.STDERR)
    return 0


def _record(arguments: Namespace, job: Job) -> int:
    from gputui.cli import log  # as slow to import as nsys's modules

    job_ended = background.start(job.wait)

    def stop_with_the_job(stop: Callable[[], None]) -> None:
        job_ended.wait(threading.TIMEOUT_MAX)
        stop()

    def began(stop: Callable[[], None]) -> None:
        job.start()
        background.start(partial(stop_with_the_job, stop))

    try:
        log.run(arguments, began)
    except Failure as failure:
        output.tell(f"{failure} The job goes on unrecorded.")
    return 0
