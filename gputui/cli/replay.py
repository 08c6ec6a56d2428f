"""`gputui replay`."""

import os
from argparse import Namespace
from contextlib import suppress

from gputui.cli import output, screen
from gputui.cli.reading import seekable
from gputui.sources.replay import ReplaySource
from gputui.system import files
from gputui.system.errors import Failure
from gputui.ui.replay_feed import ReplayFeed


def run(arguments: Namespace) -> int:
    path, name = seekable(arguments.file)
    source = ReplaySource(path, start=float("inf") if arguments.follow else 0, name=name)
    if arguments.file == files.STANDARD_STREAM:
        with suppress(OSError), open("/dev/tty", "rb") as terminal:  # for the keys, as a pager does
            os.dup2(terminal.fileno(), 0)
    if not output.has_terminal():
        raise Failure("replay needs a terminal. `gputui report` prints what happened.")
    return screen.run(arguments, feed=ReplayFeed(source, arguments.ids))
