"""Every command and flag."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn, TypeVar

from gputui import __version__, units
from gputui.errors import UsageError

T = TypeVar("T")

SECTIONS = "MEMORY, UTILIZATION, TEMPERATURE, POWER, CLOCK, PERFORMANCE, ECC, COMPUTE, PIDS"


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def _checked(parse_value: Callable[[str], T]) -> Callable[[str], T]:
    def convert(text: str) -> T:
        try:
            return parse_value(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert


def _words(text: str) -> list[str]:
    if not (words := text.replace(",", " ").split()):
        raise ValueError("the list is empty")
    return words


def _count(text: str) -> int:
    if not text.strip().isdecimal() or not 0 < int(text) < 10**9:
        raise ValueError(f"{text!r} is not a whole number above zero")
    return int(text)


DURATION, INTERVAL, SIZE = map(_checked, (units.parse_duration, units.parse_interval, units.parse_size))
WORDS, COUNT = _checked(_words), _checked(_count)


def build_parser() -> Parser:
    parser = Parser(
        prog="gputui",
        description="A GPU monitor and profiler front-end. With no command it opens the live screen.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"gputui {__version__}")
    _add_screen_flags(parser)
    commands = parser.add_subparsers(dest="command", title="commands", metavar="COMMAND", prog="gputui")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    free = command("free", "print free GPUs as a value for CUDA_VISIBLE_DEVICES")
    free.add_argument("-n", dest="count", type=COUNT, default=1, metavar="N", help="how many (default 1)")
    free.add_argument("--min-memory", type=SIZE, metavar="SIZE", help="accept any card with this much room, as 20G")
    free.add_argument("--wait", action="store_true", help="wait until there are enough")
    free.add_argument("--uuid", action="store_true", help="always print UUIDs")
    command("doctor", "say what works on this machine, and how to mend what doesn't")
    return parser


def _add_screen_flags(parser: Parser) -> None:
    add = parser.add_argument
    add("--once", action="store_true", help="print one table and exit")
    add("--json", action="store_true", help="the same as JSON")
    add("--demo", action="store_true", help="play a packaged recording")
    add("-i", "--id", dest="ids", type=WORDS, default=[], metavar="IDS", help="only these indices, UUIDs or bus ids")
    add("--interval", type=INTERVAL, metavar="T", help="time between samples (default 1s)")
    add("--theme", metavar="NAME|FILE", help="dark, light, colorblind, 16color, or your own")
    add("--ascii", action="store_true", help="draw with ASCII alone")
    add = parser.add_argument_group("in place of nvidia-smi -q").add_argument
    add("-q", "--query", action="store_true", help="print a report in its layout")
    add("-d", "--display", type=WORDS, metavar="SECTIONS", help=f"some of {SECTIONS}")
    add("-l", "--loop", type=DURATION, nargs="?", const=5.0, metavar="SECONDS", help="repeat (default every 5)")
    add("-lms", "--loop-ms", type=COUNT, metavar="MS", help="repeat, in milliseconds")
    add("-f", "--filename", metavar="FILE", help="write to FILE, replacing it")


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = build_parser()
    arguments = parser.parse_args(argv)
    query_flags = (arguments.display, arguments.loop, arguments.loop_ms, arguments.filename)
    if not arguments.query and any(flag is not None for flag in query_flags):
        parser.error("-d, -l and -f go with -q")
    once = arguments.once or (arguments.json and not arguments.command)
    modes = [name for name, on in (("-q", arguments.query), ("--once", once), (arguments.command,) * 2) if on]
    if len(modes) > 1:
        parser.error(f"{modes[0]} and {modes[1]} cannot be combined")
    if arguments.demo and (arguments.query or arguments.command):
        parser.error(f"--demo and {modes[0]} cannot be combined")
    if not arguments.command:
        arguments.command = "query" if arguments.query else "once" if once or not _has_terminal() else "screen"
    return arguments


def _has_terminal() -> bool:
    """Jupyter's `!gputui` runs in a pseudo-terminal, though nobody can type into it."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()) or os.environ.get("TERM") == "dumb":
        return False
    return not (os.environ.get("JPY_PARENT_PID") and os.environ.get("TERM") == "xterm-color")
