"""Asks for a new job to capture. A second copy of a live job can do harm, so it warns, and starts only on `y`."""

import os
import shlex
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from gputui.gpu import health
from gputui.gpu.selection import named_gpus
from gputui.model.frame import Frame, Gpu, Process
from gputui.model.requests import LaunchCapture, ReadProcess, Target
from gputui.model.source import Source
from gputui.system import formats
from gputui.system.errors import Failure
from gputui.system.units import parse_delay
from gputui.ui import paths
from gputui.ui.dialogs import Confirm, Field, Form
from gputui.ui.panels.panel import Owner

SECONDS = 5.0


def capture_form(owner: Owner, frame: Frame, start: Callable[[LaunchCapture], None]) -> Form:
    free = next((str(gpu.index) for gpu in frame.gpus if health.is_free(frame, gpu)), "")
    folder = Field("In folder", _working_folder(), complete=paths.complete_folder)
    command = Field("Command", check=_check_command, complete=lambda text: paths.complete_last_word(text, folder.text))
    cards = Field("On GPU", free, check=partial(_check_cards, frame))
    delay = Field("Capture after", "15s", check=parse_delay)

    def entered() -> None:
        uuids = ",".join(gpu.uuid or str(gpu.index) for gpu in _cards(frame, cards.text))
        words, wait = tuple(shlex.split(command.text)), parse_delay(delay.text.strip())
        request = LaunchCapture(frame.host, words, folder.text.strip() or ".", uuids, wait, SECONDS)
        owner.run(partial(_warnings, owner.feed.source, frame, request), partial(confirm, request))

    def confirm(request: LaunchCapture, warnings: list[str]) -> None:
        question = f"Start `{shlex.join(request.command)}`? It runs on after the capture."
        owner.open_dialog(Confirm(" ".join([*warnings, question]), partial(start, request)))

    return Form([command, folder, cards, delay], entered)


def _working_folder() -> str:
    try:
        return os.getcwd()
    except OSError:  # it has been deleted
        return "~"


def _cards(frame: Frame, text: str) -> list[Gpu]:
    return list(named_gpus(frame.gpus, text.replace(",", " ").split()))


def _check_command(text: str) -> None:
    if not shlex.split(text):
        raise ValueError("as in: python train.py")


def _check_cards(frame: Frame, text: str) -> None:
    if frame.gpus and not _cards(frame, text):
        raise ValueError("name a card" if text else "none is free")


def _warnings(source: Source, frame: Frame, request: LaunchCapture) -> list[str]:
    busy = [gpu for gpu in _cards(frame, request.cards) if not health.is_free(frame, gpu)]
    warnings = [f"GPU {gpu.index} is not free." for gpu in busy]
    folder = os.path.realpath(os.path.expanduser(request.folder))
    for process in frame.processes:
        if not frame.owns(process) or process.origin == "child":
            continue
        if _runs(process, request.command):
            warnings.append("A running job has this command: a second copy could fill its GPU.")
        with suppress(Failure):
            if source.ask(ReadProcess(frame.host, Target.of(process))).cwd == folder:
                warnings.append("A running job works in this folder: its checkpoints could be overwritten.")
    return list(dict.fromkeys(warnings))


def _runs(process: Process, command: tuple[str, ...]) -> bool:
    words = formats.command(process.command).split()
    scripts = {os.path.basename(word) for word in command if word.endswith((".py", ".sh"))}
    return not scripts.isdisjoint(map(os.path.basename, words)) or words == formats.command(" ".join(command)).split()
