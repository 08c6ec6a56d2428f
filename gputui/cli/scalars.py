"""`gputui scalars`."""

import json
import os
import time
from argparse import Namespace
from collections.abc import Callable, Iterable
from contextlib import suppress

from gputui.cli import output
from gputui.export.csv_rows import cell
from gputui.export.scalars_json import finite, scalars_json
from gputui.model.series import BETWEEN_FOLDERS, View
from gputui.scalars import hyperparameters, names, views
from gputui.scalars.bulk import Array
from gputui.scalars.folder import SOONEST, Folder
from gputui.scalars.store import Store
from gputui.scalars.watching import Tail
from gputui.system.errors import Failure, UsageError
from gputui.system.text import clean
from gputui.views.scalars import series_table, settings_table, value_text

ROWS_AT_ONCE = 20_000


def run(arguments: Namespace) -> int:
    if arguments.json and arguments.csv:
        raise UsageError("--json and --csv cannot be combined.")
    roots = [os.path.expanduser(root) for root in arguments.logdirs]
    for root in (root for root in roots if not os.path.isdir(root)):
        raise Failure(f"{root} is a file. Name its folder." if os.path.exists(root) else f"There is no folder {root}.")
    folder, wants_tag = Folder(BETWEEN_FOLDERS.join(roots), _matcher(arguments.runs)), _matcher(arguments.tags)
    store, tail = Store(), Tail(folder)
    with output.progress() as show:
        for update in folder.poll():
            store.add(tail.unseen(update))
            show(f"Reading {folder.progress:.0%}")
    told = _tell_warnings(folder, set())
    chosen = {run: [tag for tag in sorted(tags) if wants_tag(tag)] for run, tags in sorted(store.runs.items())}
    if not any(chosen.values()) and not arguments.follow:
        raise Failure(f"No scalars in {', '.join(roots)}" + (" match." if arguments.runs or arguments.tags else "."))
    if arguments.csv:
        _write_csv(store, chosen, arguments.all_points)
    else:
        _write_figures(store, chosen, folder, arguments)
    del store
    if arguments.follow:
        with suppress(KeyboardInterrupt):  # the way to end following
            _follow(folder, tail, wants_tag, arguments, told)
    return 0


def _write_figures(store: Store, chosen: dict[str, list[str]], folder: Folder, arguments: Namespace) -> None:
    described = (views.describe(store, run, tag, View()) for run, tags in chosen.items() for tag in tags)
    rows, width = [series for series in described if series], output.width()
    settings = {run: hyperparameters.read(os.path.join(folder.root, run)) for run, tags in chosen.items() if tags}
    differing = hyperparameters.differing(settings)
    if arguments.json:
        answer = scalars_json(rows, settings, differing, folder.warnings.values())
        output.write_json(answer, one_line=arguments.follow)
        return
    table = series_table(rows, time.time(), width)
    output.write_lines([table.heading(), *table.lines()])
    if differing:
        by_run = settings_table(_without_parts(settings), differing, width)
        output.write_lines([[], by_run.heading(), *by_run.lines()])


def _without_parts(settings: dict[str, dict[str, str]]) -> dict[str, dict[str, str]]:
    """A run shows those of the folder that `add_hparams` made below it."""
    parts = {run for run in settings if names.is_stamp(os.path.basename(run))}
    return {
        run: each
        for run, each in settings.items()
        if run not in parts or settings.get(os.path.dirname(run) or ".") != each
    }


def _follow(folder: Folder, tail: Tail, wants_tag: Callable[[str], bool], arguments: Namespace, told: set[str]) -> None:
    while True:
        output.pause(SOONEST)
        for run, tag, points in tail.poll():
            if not wants_tag(tag):
                continue
            if arguments.csv:
                output.write(_csv([f"{cell(run)},{cell(tag)}"] * len(points), points))
            elif arguments.json:
                output.write(_json_lines(run, tag, points))
            else:
                output.write(_text(run, tag, points))
        told = _tell_warnings(folder, told)


def _matcher(globs: list[str] | None) -> Callable[[str], bool]:
    return lambda name: not globs or any(names.matches_glob(name, glob) for glob in globs)


def _tell_warnings(folder: Folder, told: set[str]) -> set[str]:
    for warning in folder.warnings.values():
        if warning not in told:
            output.tell(warning)
    return set(folder.warnings.values())


def _csv(leads: Iterable[str], points: Array) -> str:
    return "".join(
        f"{lead},{step},{at!r},{value!r}\n" for lead, (step, at, value, _) in zip(leads, points.tolist(), strict=True)
    )


def _text(run: str, tag: str, points: Array) -> str:
    return "".join(
        f" {clean(run)}  {clean(tag)}  {step}  {value_text(value)}\n" for step, _, value, _ in points.tolist()
    )


def _json_lines(run: str, tag: str, points: Array) -> str:
    rows = (
        {"run": run, "tag": tag, "step": step, "time": at, "value": finite(value)}
        for step, at, value, _ in points.tolist()
    )
    return "".join(json.dumps({"version": 1, **row}) + "\n" for row in rows)


def _write_csv(store: Store, chosen: dict[str, list[str]], all_points: bool) -> None:
    output.write("run,tag,step,wall_time,value\n")
    hidden = 0
    for run, tags in chosen.items():
        leads = [f"{cell(run)},{cell(tag)}" for tag in tags]
        hidden += sum(len(points) for tag in tags for _, points in store.parts(run, tag))
        for points, numbers in store.in_written_order(run, tags, all_points):
            hidden -= len(points)
            for at in range(0, len(points), ROWS_AT_ONCE):
                part = slice(at, at + ROWS_AT_ONCE)
                output.write(_csv([leads[number] for number in numbers[part].tolist()], points[part]))
    if hidden:
        output.tell(f"{hidden:,} points are hidden, because their steps were written again. --all-points prints them.")
