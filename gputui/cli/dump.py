"""`gputui dump`."""

from argparse import Namespace
from contextlib import closing

from gputui.cli import output
from gputui.errors import Failure
from gputui.render.stacks import dump_json, dump_lines
from gputui.requests import DumpStacks, FindProcess, Target
from gputui.sources.local import LocalSource
from gputui.sources.source import Source
from gputui.stacks import Dump


def run(arguments: Namespace) -> int:
    with closing(LocalSource()) as source:
        dumps = _dump(source, source.host, arguments)
    if arguments.json:
        output.write_json(dump_json(dumps))
    if all(dump.error for dump in dumps):
        errors = dict.fromkeys(dump.error or "" for dump in dumps)
        raise Failure("\n".join(errors) or "You have no process on a GPU. Name one by its PID.")
    if not arguments.json:
        all_threads = arguments.threads or not arguments.all
        output.write_lines(dump_lines(dumps, output.width(), not arguments.full, all_threads))
    return 0


def _dump(source: Source, host: str, arguments: Namespace) -> list[Dump]:
    targets, missing = [], []
    for pid in dict.fromkeys(arguments.pids):
        try:
            targets.append(Target.of(source.ask(FindProcess(host, pid))))
        except Failure as failure:
            missing.append(Dump(host, pid, error=str(failure)))
    if arguments.pids and not targets:
        return missing
    return [*source.ask(DumpStacks(host, tuple(targets), arguments.native, arguments.locals)).dumps, *missing]
