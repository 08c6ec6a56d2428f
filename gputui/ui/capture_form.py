"""Asks for a new job to capture. A second copy of a live job can do harm, so it warns, and starts only on `y`."""

import os
import shlex
from collections.abc import Callable
from contextlib import suppress

from gputui.gpu import health
from gputui.gpu.selection import named_gpus
from gputui.model.frame import Frame
from gputui.model.requests import LaunchCapture, ReadProcess, Target
from gputui.system import formats
from gputui.system.errors import Failure
from gputui.system.units import parse_delay
from gputui.ui.context import Context
from gputui.ui.dialogs import Confirm, Prompt

SECONDS = 5.0


class CaptureForm:
    def __init__(self, context: Context, frame: Frame, start: Callable[[LaunchCapture], None]) -> None:
        self._context, self._frame, self._start = context, frame, start
        free = next((str(gpu.index) for gpu in frame.gpus if health.is_free(frame, gpu)), "")
        self._fields = {"Command": "", "In folder": os.getcwd(), "On GPU": free, "Capture after": "15s"}
        self._ask(0)

    def _ask(self, at: int, problem: str = "") -> None:
        name = list(self._fields)[at]

        def entered(text: str) -> None:
            self._fields[name] = text.strip()
            try:
                self._check(name)
            except ValueError as error:
                self._ask(at, f" ({error})")
                return
            if at + 1 < len(self._fields):
                self._ask(at + 1)
            else:
                self._context.inbox.run(self._warnings, self._confirm, self._context.warn)

        self._context.dialog = Prompt(
            f"{at + 1}/{len(self._fields)} {name}{problem}", self._fields[name], entered=entered
        )

    def _check(self, name: str) -> None:
        text = self._fields[name]
        if name == "Command" and not shlex.split(text):
            raise ValueError("as in: python train.py")
        if name == "On GPU" and self._frame.gpus and not named_gpus(self._frame.gpus, text.replace(",", " ").split()):
            raise ValueError("name a card" if text else "none is free")
        if name == "Capture after":
            parse_delay(text)

    def _request(self) -> LaunchCapture:
        command, folder, cards, delay = self._fields.values()
        uuids = ",".join(
            gpu.uuid or str(gpu.index) for gpu in named_gpus(self._frame.gpus, cards.replace(",", " ").split())
        )
        wait = parse_delay(delay)
        return LaunchCapture(self._frame.host, tuple(shlex.split(command)), folder or ".", uuids, wait, SECONDS)

    def _warnings(self) -> list[str]:
        frame, request = self._frame, self._request()
        cards = named_gpus(frame.gpus, request.cards.split(","))
        warnings = [f"GPU {gpu.index} is not free." for gpu in cards if not health.is_free(frame, gpu)]
        scripts = {os.path.basename(word) for word in request.command if word.endswith((".py", ".sh"))}
        for process in (p for p in frame.processes if frame.owns(p) and p.origin != "child"):
            words = formats.command(process.command).split()
            if (
                scripts & set(map(os.path.basename, words))
                or words == formats.command(" ".join(request.command)).split()
            ):
                warnings.append("A running job has this command: a second copy could fill its GPU.")
            with suppress(Failure):
                details = self._context.feed.source.ask(ReadProcess(frame.host, Target.of(process)))
                if details.cwd == os.path.realpath(os.path.expanduser(request.folder)):
                    warnings.append("A running job works in this folder: its checkpoints could be overwritten.")
        return list(dict.fromkeys(warnings))

    def _confirm(self, warnings: list[str]) -> None:
        request = self._request()
        question = f"Start `{shlex.join(request.command)}`? It runs on after the capture."
        self._context.dialog = Confirm(" ".join([*warnings, question]), lambda: self._start(request))
