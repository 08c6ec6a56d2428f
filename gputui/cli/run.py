"""`gputui run`."""

from argparse import Namespace

from gputui.cli import output
from gputui.environment import as_given
from gputui.tools import launch


def run(arguments: Namespace) -> int:
    if arguments.print_hook:
        output.write(launch.HOOK_FOLDER + "\n")
        return 0
    if launch.misses_the_hook(arguments.job_command):
        output.tell("This container will not get the hook. docs/permissions.md shows the two flags that pass it in.")
    return launch.become(arguments.job_command, launch.with_hook(as_given()))
