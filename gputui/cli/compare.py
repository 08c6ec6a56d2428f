"""`gputui compare`."""

from argparse import Namespace

from gputui.cli import output
from gputui.cli.reading import Recordings, check_page, write_page
from gputui.export.comparison import comparison_json, comparison_page
from gputui.recording.comparison import Comparison, run_of
from gputui.views.comparison import comparison_lines


def run(arguments: Namespace) -> int:
    a, b = Recordings([arguments.a]), Recordings([arguments.b])
    check_page(arguments, [*a.readers, *b.readers])
    comparison = Comparison(run_of(arguments.a, a.summary()), run_of(arguments.b, b.summary()))
    if arguments.html:
        write_page(arguments.html, comparison_page(comparison))
    if arguments.json:
        output.write_json(comparison_json(comparison))
    elif not arguments.html:
        output.write_lines(comparison_lines(comparison, output.width()), arguments.ascii)
    return 0
