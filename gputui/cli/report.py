"""`gputui report`."""

from argparse import Namespace

from gputui.cli import output
from gputui.cli.reading import read_through, refuse_to_overwrite, seekable
from gputui.config.themes import built_in_colors
from gputui.diagnose.recorded import RecordingDiagnosis
from gputui.export import report_html
from gputui.export.report_json import report_json
from gputui.model.events import Event
from gputui.model.frame import Frame
from gputui.model.series import ScalarUpdate
from gputui.model.wire.lines import Header
from gputui.recording.reader import Reader
from gputui.recording.summary import Summary
from gputui.system import files
from gputui.system.errors import Failure, UsageError
from gputui.views import report


def run(arguments: Namespace) -> int:
    if arguments.json and arguments.html == files.STANDARD_STREAM:
        raise UsageError("--json and --html - both write to standard output. Give --html a file.")
    reader = Reader(*seekable(arguments.file))
    if arguments.html:
        refuse_to_overwrite(reader, arguments.html)
        files.check_writable(arguments.html)
    summary = Summary(reader.interval)
    diagnosis = RecordingDiagnosis()
    for message in read_through(reader):
        diagnosis.add(message)
        if isinstance(message, Frame):
            summary.add(message)
        elif isinstance(message, Event):
            summary.add_event(message)
        elif isinstance(message, ScalarUpdate):
            summary.add_scalars(message)
        elif isinstance(message, Header):
            summary.interval = message.interval
    if not summary.samples:
        raise Failure(f"{reader.name} holds no samples.")
    summary.findings = diagnosis.findings()
    if arguments.html:
        files.replace(
            arguments.html, report_html.page(summary, reader.warnings, *map(built_in_colors, ("light", "dark")))
        )
        if arguments.html != files.STANDARD_STREAM:
            output.tell(f"Wrote {arguments.html}")
    if arguments.json:
        output.write_json(report_json(summary, reader.warnings))
    elif not arguments.html:
        output.write_lines(report.report_lines(summary, output.width()), arguments.ascii)
    return 0
