"""`gputui completion`."""

from argparse import Namespace

import shtab

from gputui.cli import output
from gputui.cli.parser import build_parser

PATHS = {"FILE": shtab.FILE, "OUT": shtab.FILE, "REPORT": shtab.FILE, "DIR": shtab.DIRECTORY, "LOGDIR": shtab.DIRECTORY}


def run(arguments: Namespace) -> int:
    parsers = [build_parser()]
    for action in (action for parser in parsers for action in parser._actions):
        if isinstance(action.choices, dict):
            parsers += action.choices.values()
        elif action.metavar in PATHS:
            action.complete = PATHS[action.metavar]  # type: ignore[attr-defined]
    output.write(shtab.complete(parsers[0], arguments.shell) + "\n")
    return 0
