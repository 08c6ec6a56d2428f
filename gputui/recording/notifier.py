"""Sends a message for each event that matters, to a command or a URL. Nothing waits for the receiver but the exit."""

import html
import json
import os
import re
import shlex
from collections.abc import Callable, Hashable
from functools import partial

from gputui.model.events import CARD_FAULTS, Event
from gputui.model.stacks import Call
from gputui.stacks import groups
from gputui.system import background, command, formats
from gputui.system.environment import as_given
from gputui.system.errors import Failure
from gputui.system.masking import mask_text
from gputui.system.text import clean

DEADLINE = 10.0
LAST_WAIT = 5.0
LONGEST_TEXT = 1000
AGAIN_AFTER = 3600.0
MOST_WAITING = 32
KINDS = {kind: kind for kind in ("stall", "resume", "slow", "nan", "memory", "end")} | dict.fromkeys(CARD_FAULTS, "gpu")


def is_url(receiver: str) -> bool:
    return bool(re.match(r"https?://", receiver, re.IGNORECASE))


class Notifier:
    def __init__(self, receiver: str, job: str | None, tell: Callable[[str], None]) -> None:
        self._receiver, self._job, self._tell = receiver, job, tell
        self._worker = background.Worker("notifier")
        self._sending: list[background.Task[None]] = []
        self._sent_at: dict[Hashable, float] = {}
        self._stalled: dict[Hashable, bool] = {}  # by process: whether its stall was told
        self._last_failure: str | None = None

    def add(self, event: Event) -> None:
        if event.kind not in KINDS or self._repeats(event):
            return
        self._sending = [task for task in self._sending if not task.wait()]
        if len(self._sending) < MOST_WAITING or event.kind == "end":
            send = partial(self._send, self._message(event))
            # The end does not queue behind messages that a slow receiver is holding up.
            task = (
                background.try_start(send) if event.kind == "end" and self._sending[1:] else self._worker.submit(send)
            )
            self._sending += [task] if task else []

    def _repeats(self, event: Event) -> bool:
        process = (event.host, event.pid)
        if event.kind == "resume":
            return not self._stalled.pop(process, False)
        if event.kind == "stall" and process in self._stalled:
            return True
        location = _location(event)
        about = (event.gpu, event.text if event.kind in ("xid", "nan") else location and location.place)
        key = (event.kind, *process, *about)
        repeats = key in self._sent_at and event.time - self._sent_at[key] < AGAIN_AFTER
        self._sent_at = {each: at for each, at in self._sent_at.items() if event.time - at < AGAIN_AFTER}
        self._sent_at[key] = event.time
        if event.kind == "stall":
            self._stalled[process] = not repeats
        return repeats

    def _message(self, event: Event) -> bytes:
        where = f"{event.host}, job {self._job}" if self._job else event.host
        text = clean(mask_text(f"{where}: {sentence(event)}"))[:LONGEST_TEXT]
        if re.match(r"https://hooks\.slack(-gov)?\.com/", self._receiver):  # it takes <…> for mentions and links
            text = html.escape(text, quote=False)
        kind = KINDS[event.kind]
        message = {"version": 1, "kind": kind, "time": event.time, "host": event.host, "job": self._job, "text": text}
        return json.dumps(message).encode() + b"\n"

    def _send(self, message: bytes) -> None:
        try:
            if is_url(self._receiver):
                late = f"The URL gave no answer within {DEADLINE:.0f} s."
                background.start(partial(_post, self._receiver, message)).result(DEADLINE, late)
            else:
                _pipe(self._receiver, message)
        except Failure as failure:
            if str(failure) != self._last_failure:
                self._last_failure = str(failure)
                self._tell(f"A notification was not delivered. {failure}")

    def close(self) -> None:
        if self._sending and not self._sending[-1].wait(LAST_WAIT):
            self._tell(f"The last notification was not delivered within {LAST_WAIT:.0f} s.")
        self._worker.close()


def _location(event: Event) -> Call | None:
    stacks = groups.by_stack(dump for dump in event.dumps if dump.pid == event.pid)
    return event.location or (groups.users_call(stacks[0].calls) if stacks else None)


def sentence(event: Event) -> str:
    """With its line of code."""
    text = event.text.removesuffix(".")
    if event.seconds:
        text += f" (after {formats.duration(event.seconds)})"
    call = _location(event)
    if call is None:
        return f"{text}."
    where = "" if call.where in text else f", at {call.where}"
    return f"{text}{where}: {call.source}" if call.source else f"{text}{where}."


def _post(url: str, message: bytes) -> None:
    """An error's own text may hold the URL, so only its kind is told."""
    # 3 MiB that a recorder with no URL is spared
    import http.client
    import urllib.error
    import urllib.request

    try:
        request = urllib.request.Request(url, message, {"Content-Type": "application/json", "User-Agent": "gputui"})
        with urllib.request.urlopen(request, timeout=DEADLINE) as response:
            if response.url != request.full_url:  # urllib follows with a GET, which drops the message
                raise Failure("The URL redirects. Give the address that it leads to.")
    except urllib.error.HTTPError as error:
        raise Failure(f"The URL answered with HTTP status {error.code}.") from None
    except (OSError, ValueError, http.client.HTTPException) as error:
        reason = getattr(error, "reason", error)
        raise Failure(
            f"The URL cannot be reached: {getattr(reason, 'strerror', None) or type(reason).__name__}."
        ) from None


def _pipe(receiver: str, message: bytes) -> None:
    first, *rest = shlex.split(receiver)
    outcome = command.run([os.path.expanduser(first), *rest], DEADLINE, as_given(), message)
    if outcome.status:
        raise Failure(f"{os.path.basename(first)} exited with status {outcome.status}.")
