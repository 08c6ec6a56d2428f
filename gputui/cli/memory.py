"""`gputui memory`."""

from argparse import Namespace

from gputui.cli import output
from gputui.cli.measuring import measure
from gputui.export.probe_json import memory_json
from gputui.model.requests import MeasureMemory
from gputui.views.memory import memory_report


def run(arguments: Namespace) -> int:
    memory = measure(arguments, MeasureMemory.seconds, MeasureMemory)
    if arguments.json:
        output.write_json(memory_json(memory))
    else:
        output.write_lines(memory_report(memory, output.width()))
    return 0
