"""`gputui run`."""

import os
import select
import time
import traceback
from argparse import Namespace
from collections.abc import Callable

from gputui.cli import output
from gputui.environment import as_given
from gputui.errors import Failure
from gputui.tools import launch

RECORDER_WAIT = 5.0
JOB_POLL = 0.1


def run(arguments: Namespace) -> int:
    if arguments.print_hook:
        output.write(launch.HOOK_FOLDER + "\n")
        return 0
    launch.check_runnable(arguments.job_command)
    if launch.misses_the_hook(arguments.job_command):
        output.tell("This container will not get the hook. The manual's page on permissions shows how to pass it in.")
    if arguments.log is not None:
        _start_recorder(arguments)
    if arguments.nsys:
        return _run_armed(arguments)
    return launch.become(arguments.job_command, launch.with_hook(as_given()))


def _run_armed(arguments: Namespace) -> int:
    from gputui.nsys.arming import ArmedJob, new_session_name
    from gputui.nsys.capturing import configured_nsys

    session, environment = arguments.nsys_session or new_session_name(), launch.with_hook(as_given())
    job = ArmedJob(configured_nsys(), session, arguments.job_command, environment, arguments.nsys_options)
    job.release()
    if cause := job.cause_of_death():
        output.tell(cause)
    return job.wait()


def _start_recorder(arguments: Namespace) -> None:
    """As a process that is neither the job's parent nor its child, so that nothing it meets can touch the job."""
    job = os.getpid()
    waiting, ready = os.pipe()
    if between := os.fork():
        os.close(ready)
        os.waitpid(between, 0)
        select.select([waiting], [], [], RECORDER_WAIT)
        os.close(waiting)
        return
    try:
        os.setsid()
        if not os.fork():
            for descriptor in (0, 1):
                os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
            _record(arguments, job, ready)
    except Failure as failure:
        output.tell(f"{failure} The job goes on unrecorded.")
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


def _record(arguments: Namespace, job: int, ready: int) -> None:
    from gputui import background
    from gputui.cli import log
    from gputui.collect import procfs

    first = procfs.stat(job)

    def stop_with_the_job(stop: Callable[[], None]) -> None:
        while (
            first
            and (now := procfs.stat(job))
            and now.start_ticks == first.start_ticks
            and (now.state != "Z" or now.threads > 1)
        ):
            time.sleep(JOB_POLL)
        stop()

    def began(stop: Callable[[], None]) -> None:
        os.close(ready)
        background.start(lambda: stop_with_the_job(stop))

    log.run(arguments, began)
