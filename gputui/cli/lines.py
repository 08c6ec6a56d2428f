"""`gputui lines`."""

from argparse import Namespace
from contextlib import closing

from gputui.cli import output
from gputui.cli.subjects import find_subject
from gputui.cli.targets import open_source
from gputui.export.probe_json import lines_json
from gputui.model.requests import LONGEST_WINDOW, MeasureLines
from gputui.system.errors import UsageError
from gputui.views.lines import lines_report


def run(arguments: Namespace) -> int:
    seconds = arguments.duration or MeasureLines.seconds
    if seconds > LONGEST_WINDOW:
        raise UsageError("lines measures for at most a minute.")
    with closing(open_source(arguments, slurm_every=None)) as source:
        host, target = find_subject(source, arguments.pid)
        with output.progress() as show:
            show("Measuring…")
            lines = source.ask(MeasureLines(host, target, seconds, arguments.kernels))
    if arguments.json:
        output.write_json(lines_json(lines))
    else:
        output.write_lines(lines_report(lines, output.width()))
    return 0
