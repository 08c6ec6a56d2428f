"""Reads a command line, and refuses flags that do not go together."""

import argparse
from collections.abc import Sequence

from gputui.cli.output import has_terminal
from gputui.cli.parser import PASSED_TO_NSYS, Parser, build_parser


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = build_parser()
    split = argv.index("--") if "--" in argv else len(argv)
    arguments, unknown = parser.parse_known_args(argv[:split])
    takes_options = arguments.command == "nsys" or getattr(arguments, "nsys", False)
    arguments.nsys_options = [word for word in unknown if takes_options and word.startswith("--") and "=" in word]
    if unknown != arguments.nsys_options:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}" + f". {PASSED_TO_NSYS[:-1]}" * takes_options)
    bare = getattr(arguments, "bare_command", None)  # `gputui run python train.py`, whose own `--` is its own
    arguments.job_command = [*bare, *argv[split:]] if bare else list(argv[split + 1 :])
    _check_subject(parser, arguments)
    query_flags = (arguments.display, arguments.loop, arguments.loop_ms, arguments.filename)
    if not arguments.query and any(flag is not None for flag in query_flags):
        parser.error("-d, -l and -f go with -q")
    once = arguments.once or (arguments.json and not arguments.command)
    log = arguments.log is not None and arguments.command != "run"
    if arguments.duration and not (log or arguments.command):
        parser.error("--duration goes with --log")
    modes = [
        name for name, on in (("-q", arguments.query), ("--once", once), ("--log", log), (arguments.command,) * 2) if on
    ]
    if len(modes) > 1:
        parser.error(f"{modes[0]} and {modes[1]} cannot be combined")
    if arguments.demo and (arguments.query or log or arguments.command):
        parser.error(f"--demo and {modes[0]} cannot be combined")
    if arguments.via and (arguments.job or arguments.hosts):
        parser.error("--via cannot be combined with --job or --host")
    local_only = arguments.demo or arguments.query or arguments.command not in (None, "dump", "why")
    if local_only and (arguments.job or arguments.hosts or arguments.via):
        parser.error("--job, --host and --via go with the screen, --once, --log, dump and why")
    if log:
        arguments.command = "log"
    elif not arguments.command:
        arguments.command = "query" if arguments.query else "once" if once or not has_terminal() else "screen"
    return arguments


def _check_subject(parser: Parser, arguments: argparse.Namespace) -> None:
    name, given = arguments.command, bool(arguments.job_command)
    if name == "dump" and bool(arguments.pids) == arguments.all:
        parser.error("dump takes either PIDs or --all")
    if name in ("top", "record", "nsys"):
        if bool(arguments.pid) == given:
            parser.error(f"{name} takes either a PID or -- CMD")
    elif name == "run":
        if not given and not arguments.print_hook:
            parser.error("run needs -- CMD")
    elif given:
        parser.error(f"{name or 'gputui'} takes no -- CMD; did you mean `gputui run -- CMD`?")
