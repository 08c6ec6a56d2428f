"""Every command and flag."""

import argparse
import os
import re
from collections.abc import Callable, Sequence
from typing import NoReturn, TypeVar

from gputui import __version__, units
from gputui.cli.output import has_terminal
from gputui.errors import UsageError

T = TypeVar("T")

SECTIONS = "MEMORY, UTILIZATION, TEMPERATURE, POWER, CLOCK, PERFORMANCE, ECC, COMPUTE, PIDS"
PASSED_TO_NSYS = "Other options of the form --name=value go to nsys."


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


def _job_id(text: str) -> str:
    if not re.fullmatch(r"[0-9]{1,10}([_+][0-9]{1,10})?", text.strip()):
        raise ValueError(f"{text!r} is not a job id, such as 4821, 52_1 or 18+1")
    return text.strip()


def _hosts(text: str) -> list[str]:
    from gputui.slurm.spellings import hosts

    found = hosts(text)
    if not found or not all(re.fullmatch(r"\w[\w.@:-]*", host) for host in found):
        raise ValueError(f"{text!r} is not a list of hosts, such as a,b or n[01-04]")
    return found


def _prefix(text: str) -> list[str]:
    import shlex

    if not (words := shlex.split(text)):
        raise ValueError("the command is empty")
    return words


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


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

    def command(name: str, summary: str, usage: str | None = None) -> argparse.ArgumentParser:
        usage = usage and f"gputui {name} {usage}"
        return commands.add_parser(name, help=summary, description=summary, usage=usage, allow_abbrev=False)

    free = command("free", "print free GPUs as a value for CUDA_VISIBLE_DEVICES")
    free.add_argument("-n", dest="count", type=COUNT, default=1, metavar="N", help="how many (default 1)")
    free.add_argument("--min-memory", type=SIZE, metavar="SIZE", help="accept any card with this much room, as 20G")
    free.add_argument("--wait", action="store_true", help="wait until there are enough")
    free.add_argument("--uuid", action="store_true", help="always print UUIDs")
    _add_profiling_commands(command)
    _add_recording_commands(command)
    scalars = command("scalars", "print TensorBoard scalars").add_argument
    scalars("logdir", metavar="LOGDIR")
    scalars("--tag", dest="tags", action="append", metavar="GLOB", help="only these tags; may be repeated")
    scalars("--run", dest="runs", action="append", metavar="GLOB", help="only these runs; may be repeated")
    scalars("--follow", action="store_true", help="go on printing points as they are written")
    scalars("--csv", action="store_true", help="print every point as CSV")
    scalars("--all-points", action="store_true", help="with --csv, also those that a resumed run wrote again")
    _add_json(command("jobs", "list your Slurm jobs and the cluster's free GPUs"))
    agent = command("agent", "speak the wire format on standard input and output; gputui starts it on other nodes")
    agent.add_argument("--interval", type=INTERVAL, default=argparse.SUPPRESS, metavar="T")
    agent.add_argument("--name", help="what to call this host")
    command("doctor", "say what works on this machine, and how to mend what doesn't")
    return parser


def _add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="print JSON")


def _add_profiling_commands(command: Callable[..., argparse.ArgumentParser]) -> None:
    why = command("why", "say what holds the GPUs back, with the line of code and a next step")
    why.add_argument("pid", nargs="?", type=COUNT, metavar="PID", help="default: all your GPU processes")
    why.add_argument("--duration", type=DURATION, metavar="T", help="how long to watch (default 5s)")
    why.add_argument("--save", metavar="FILE", help="keep the evidence as a recording")
    _add_json(why)
    _add_target_flags(why.add_argument, argparse.SUPPRESS)

    dump = command("dump", "print Python stacks, identical ones grouped")
    dump.add_argument("pids", nargs="*", type=COUNT, metavar="PID")
    dump.add_argument("--all", action="store_true", help="every GPU process of yours, with its Python children")
    dump.add_argument("--native", action="store_true", help="with C and C++ frames; pauses each process briefly")
    dump.add_argument("--locals", action="store_true", help="with local variables, which may hold secrets")
    dump.add_argument("--full", action="store_true", help="do not fold library frames")
    dump.add_argument("--threads", action="store_true", help="with --all, every thread and not only the main ones")
    _add_json(dump)
    _add_target_flags(dump.add_argument, argparse.SUPPRESS)

    top = command("top", "show the hottest functions", "[OPTIONS] (PID | -- CMD...)")
    record = command("record", "write a profile to a file", "-o FILE [OPTIONS] (PID | -- CMD...)")
    for sampler in (top, record):
        sampler.add_argument("pid", nargs="?", type=COUNT, metavar="PID")
        sampler.add_argument("--duration", type=DURATION, metavar="T", help="how long to sample")
        sampler.add_argument("--workers", action="store_true", help="with its Python children, as for a CMD")
    top.add_argument("--lines", action="store_true", help="by line and not by function")
    top.add_argument("--idle", action="store_true", help="count idle threads too")
    _add_json(top)
    record.add_argument("-o", "--output", required=True, metavar="FILE")
    formats = ("flamegraph", "speedscope", "raw")
    record.add_argument("--format", type=str.lower, choices=formats, help="default: by FILE's ending, else flamegraph")

    nsys = command("nsys", "capture with Nsight Systems, and summarize", "[OPTIONS] (PID | -- CMD...)")
    nsys.epilog = PASSED_TO_NSYS
    nsys.add_argument("pid", nargs="?", type=COUNT, metavar="PID")
    nsys.add_argument("--duration", type=DURATION, metavar="T", help="default: 5s of a PID, or all of a CMD")
    nsys.add_argument("--delay", type=_checked(units.parse_delay), default=0, metavar="T", help="wait this long first")
    nsys.add_argument("-o", "--output", default="report", metavar="NAME", help="default: report, numbered if taken")
    stats = command("stats", "summarize an existing capture")
    stats.add_argument("report", metavar="REPORT", help=".nsys-rep, .qdrep or .sqlite")
    _add_json(nsys)
    _add_json(stats)

    run = command("run", "run a command so that it can be profiled later", "[OPTIONS] -- CMD...")
    run.add_argument("--log", default=argparse.SUPPRESS, metavar="FILE", help="record for as long as CMD runs")
    _add_recorder_flags(run.add_argument, argparse.SUPPRESS)
    _add_sampling_flags(run.add_argument, argparse.SUPPRESS)
    run.add_argument("--nsys", action="store_true", help=f"start it armed for Nsight Systems. {PASSED_TO_NSYS}")
    run.add_argument("--nsys-session", help=argparse.SUPPRESS)
    run.add_argument("--print-hook", action="store_true", help="print the folder to put on a container's PYTHONPATH")
    run.add_argument("bare_command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


# A command repeats some of the program's flags with SUPPRESS as their default, so that they work on either side of it.
def _add_sampling_flags(add: Callable[..., object], unset: object = None) -> None:
    add(
        "-i",
        "--id",
        dest="ids",
        type=WORDS,
        default=unset or [],
        metavar="IDS",
        help="only these indices, UUIDs or bus ids",
    )
    add("--interval", type=INTERVAL, default=unset, metavar="T", help="time between samples (default 1s)")
    add("--logdir", type=_absolute, default=unset, metavar="DIR", help="TensorBoard scalars to show or record")


def _add_target_flags(add: Callable[..., object], unset: object = None) -> None:
    add("--job", type=_checked(_job_id), default=unset, metavar="ID", help="the nodes of this Slurm job")
    add("--host", dest="hosts", type=_checked(_hosts), default=unset, metavar="A,B", help="these nodes, as n[1-4]")
    add(
        "--via",
        type=_checked(_prefix),
        action="append",
        default=unset,
        metavar="CMD",
        help="as 'kubectl exec -i POD --'",
    )
    add("--max-nodes", type=COUNT, default=unset, metavar="N", help="attach at most this many (default 64)")


def _add_look_flags(add: Callable[..., object], unset: object = None) -> None:
    add("--theme", default=unset, metavar="NAME|FILE", help="dark, light, colorblind, 16color, or your own")
    add("--ascii", action="store_true", default=unset, help="draw with ASCII alone")


def _add_recorder_flags(add: Callable[..., object], unset: object = None) -> None:
    add(
        "--stall-after",
        type=DURATION,
        default=unset or 30.0,
        metavar="T",
        help="dump a job idle this long (default 30s)",
    )
    add(
        "--stack-every", type=DURATION, default=unset or 60.0, metavar="T", help="sample stacks this often (default 1m)"
    )
    add("--no-stack-samples", action="store_true", default=unset, help="take stacks only for stalls")


def _add_recording_commands(command: Callable[..., argparse.ArgumentParser]) -> None:
    replay = command("replay", "open the screen on a recording")
    report = command("report", "say what happened in a recording")
    export = command("export", "write a recording's numbers for other tools")
    for reader in (replay, report, export):
        reader.add_argument("file", metavar="FILE")
    replay.add_argument("--follow", action="store_true", help="start at the end of a file that is being written")
    _add_look_flags(replay.add_argument, argparse.SUPPRESS)
    _add_json(report)
    report.add_argument("--html", metavar="OUT", help="write one self-contained page")
    form = export.add_mutually_exclusive_group(required=True)
    form.add_argument("--csv", action="store_true", help="print CSV")
    form.add_argument("--tensorboard", metavar="DIR", help="write event files")
    tables = ("gpus", "processes", "hosts", "events")
    export.add_argument("--table", type=str.lower, choices=tables, default="gpus", help="for --csv (default gpus)")


def _add_screen_flags(parser: Parser) -> None:
    add = parser.add_argument
    add("--once", action="store_true", help="print one table and exit")
    add("--json", action="store_true", help="the same as JSON")
    add("--demo", action="store_true", help="play a packaged recording")
    _add_sampling_flags(add)
    _add_look_flags(add)
    _add_target_flags(parser.add_argument_group("other nodes").add_argument)
    add = parser.add_argument_group("recording").add_argument
    add("--log", nargs="?", const="", metavar="FILE", help="record with no screen; gzipped if FILE ends in .gz")
    add("--duration", type=DURATION, metavar="T", help="stop after this long")
    _add_recorder_flags(add)
    add = parser.add_argument_group("in place of nvidia-smi -q").add_argument
    add("-q", "--query", action="store_true", help="print a report in its layout")
    add("-d", "--display", type=WORDS, metavar="SECTIONS", help=f"some of {SECTIONS}")
    add("-l", "--loop", type=DURATION, nargs="?", const=5.0, metavar="SECONDS", help="repeat (default every 5)")
    add("-lms", "--loop-ms", type=COUNT, metavar="MS", help="repeat, in milliseconds")
    add("-f", "--filename", metavar="FILE", help="write to FILE, replacing it")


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
