"""`gputui --once`."""

from argparse import Namespace
from contextlib import closing

from gputui.cli import output
from gputui.errors import Failure
from gputui.model import Frame
from gputui.render.snapshot import snapshot_json, snapshot_lines
from gputui.state.selection import narrow


def run(arguments: Namespace) -> int:
    frame = narrow(_snapshot(arguments), arguments.ids)
    if arguments.json:
        output.write_json(snapshot_json([frame]))
    elif frame.gpus:
        output.write_lines(snapshot_lines(frame, output.width()), arguments.ascii)
    if not frame.gpus:
        raise Failure(frame.error or "There is no GPU.")
    return 0


def _snapshot(arguments: Namespace) -> Frame:
    if arguments.demo:
        from gputui.sources.demo import demo_source

        output.tell("This is a demo: the numbers are from a recording.")
        return demo_source().snapshot()
    from gputui.sources.local import LocalSource

    with closing(LocalSource()) as source:
        return source.snapshot()
