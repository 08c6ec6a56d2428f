"""What `lines` and `memory` share: one measurement inside the process that the command line names."""

from argparse import Namespace
from collections.abc import Callable
from contextlib import closing

from gputui.cli import output
from gputui.cli.subjects import find_subject
from gputui.cli.targets import open_source
from gputui.model.requests import LONGEST_WINDOW, Answer, Request, Target
from gputui.system.errors import UsageError


def measure(arguments: Namespace, default: float, request: Callable[[str, Target, float], Request[Answer]]) -> Answer:
    seconds = arguments.duration or default
    if seconds > LONGEST_WINDOW:
        raise UsageError(f"{arguments.command} measures for at most a minute.")
    with closing(open_source(arguments, slurm_every=None)) as source:
        host, target = find_subject(source, arguments.pid)
        with output.progress() as show:
            show("Measuring…")
            return source.ask(request(host, target, seconds))
