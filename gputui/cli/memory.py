"""`gputui memory`."""

from argparse import Namespace
from contextlib import closing

from gputui.cli import output
from gputui.cli.subjects import find_subject
from gputui.cli.targets import open_source
from gputui.export.probe_json import memory_json
from gputui.model.requests import LONGEST_WINDOW, MeasureMemory
from gputui.system.errors import UsageError
from gputui.views.memory import memory_report


def run(arguments: Namespace) -> int:
    seconds = arguments.duration or MeasureMemory.seconds
    if seconds > LONGEST_WINDOW:
        raise UsageError("memory measures for at most a minute.")
    with closing(open_source(arguments, slurm_every=None)) as source:
        host, target = find_subject(source, arguments.pid)
        with output.progress() as show:
            show("Measuring…")
            memory = source.ask(MeasureMemory(host, target, seconds))
    if arguments.json:
        output.write_json(memory_json(memory))
    else:
        output.write_lines(memory_report(memory, output.width()))
    return 0
