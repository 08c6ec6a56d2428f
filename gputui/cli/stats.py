"""`gputui stats`."""

from argparse import Namespace

from gputui.cli import output
from gputui.export.capture_json import summary_json
from gputui.nsys.capturing import configured_nsys
from gputui.nsys.database import summarize
from gputui.views import capture


def run(arguments: Namespace) -> int:
    print_summary(arguments.report, arguments.json)
    return 0


def print_summary(report: str, as_json: bool) -> None:
    summary = summarize("", report, configured_nsys)
    if as_json:
        output.write_json(summary_json(summary))
        if not summary.timelines:
            output.tell(capture.NO_CUDA)
    else:
        output.write_lines(capture.summary_lines(summary, output.width()))
