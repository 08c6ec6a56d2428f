"""`gputui --once`."""

from argparse import Namespace
from contextlib import closing

from gputui.cli import output
from gputui.cli.targets import about_host, open_source
from gputui.export.snapshot_json import snapshot_json
from gputui.gpu.selection import narrow
from gputui.model.source import Source
from gputui.system.errors import Failure
from gputui.views.snapshot import snapshot_lines


def run(arguments: Namespace) -> int:
    with closing(_demo() if arguments.demo else open_source(arguments)) as source:
        frames = [narrow(frame, arguments.ids) for frame in source.snapshots()]
    if source.warning:
        output.tell(source.warning)
    if arguments.json:
        output.write_json(snapshot_json(frames))
    if not any(frame.gpus for frame in frames):
        raise Failure("\n".join(about_host(arguments, frame.host, frame.error or "No GPU.") for frame in frames))
    if not arguments.json:
        lines = [line for frame in frames for line in (*snapshot_lines(frame, output.width()), [])]
        output.write_lines(lines[:-1], arguments.ascii)
    return 0


def _demo() -> Source:
    from gputui.sources.demo import demo_source  # 38 ms that a live table is spared

    output.tell("This is a demo: the numbers are from a recording.")
    return demo_source()
