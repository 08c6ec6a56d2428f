"""`gputui replay`."""

from argparse import Namespace

from gputui.cli import output, screen
from gputui.errors import Failure
from gputui.sources.replay import ReplaySource
from gputui.ui.replay_feed import ReplayFeed


def run(arguments: Namespace) -> int:
    source = ReplaySource(arguments.file, start=float("inf") if arguments.follow else 0)
    if not output.has_terminal():
        raise Failure("replay needs a terminal. `gputui report` prints what happened.")
    return screen.run(arguments, feed=ReplayFeed(source, arguments.ids))
