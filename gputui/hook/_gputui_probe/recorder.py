"""Tells the recorder of `gputui run --log`, if there is one, of a failure. The job never waits for an answer."""

from __future__ import annotations

import _socket
import json
import os
import struct
import traceback
from typing import Any

DEADLINE = 0.5
MOST_ANCESTORS = 32
MOST_CHAINED, MOST_FRAMES, LONGEST_MESSAGE = 4, 120, 20_000


def address(pid: int, start_ticks: int) -> str:
    """It is named after the job's first process, so that the job needs no variable to find it."""
    return f"\0gputui-recorder-{os.getuid()}-{pid}-{start_ticks}"


def connect() -> Any:
    pid = os.getpid()
    for _ in range(MOST_ANCESTORS):
        try:
            with open(f"/proc/{pid}/stat", "rb") as file:
                fields = file.read().rpartition(b") ")[2].split()
        except OSError:
            return None
        line = _socket.socket(_socket.AF_UNIX)
        line.settimeout(DEADLINE)
        if line.connect_ex(address(pid, int(fields[19]))) == 0 and _is_the_users(line):
            return line
        line.close()
        pid = int(fields[1])
    return None


def _is_the_users(line: Any) -> bool:
    _, uid, _ = struct.unpack("iII", line.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12))
    return bool(uid == os.getuid())


def listens() -> bool:
    line = connect()
    if line is not None:
        line.close()
    return line is not None


def tell(**fields: Any) -> None:
    line = connect()
    if line is not None:
        try:
            line.sendall(json.dumps({"pid": os.getpid(), **fields}).encode() + b"\n", _socket.MSG_NOSIGNAL)
        finally:
            line.close()


def tell_of_exception(error: BaseException) -> None:
    from .report import REPORT

    REPORT.read_variables()
    chain: list[dict[str, Any]] = []
    link: BaseException | None = error
    while link is not None and len(chain) < MOST_CHAINED:
        chain.append(_describe(link))
        link = link.__cause__ or (None if link.__suppress_context__ else link.__context__)
    child = getattr(error, "error_pid", None)  # of torch.multiprocessing's exceptions
    tell(exceptions=chain, child=child if type(child) is int else None, folder=os.getcwd(), variables=REPORT.variables)


def _describe(error: BaseException) -> dict[str, Any]:
    places = [
        (frame.f_code.co_name, frame.f_code.co_filename, line or 0)
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    if isinstance(error, SyntaxError) and error.filename:
        places.append(("<module>", error.filename, error.lineno or 0))
    if len(places) > MOST_FRAMES:
        places = places[: MOST_FRAMES // 2] + places[-MOST_FRAMES // 2 :]
    return {"type": _name(type(error)), "message": _message(error), "places": places[::-1]}


def _name(kind: type) -> str:
    return (
        kind.__qualname__ if kind.__module__ in ("builtins", "__main__") else f"{kind.__module__}.{kind.__qualname__}"
    )


def _message(error: BaseException) -> str:
    """Whole words only, since a cut can remove what tells a secret. A launcher puts the first failure last."""
    try:
        text = str(error)
    except Exception:
        return ""
    if len(text) <= LONGEST_MESSAGE:
        return text
    half = LONGEST_MESSAGE // 2
    return text[:half].rpartition(" ")[0] + " …\n" + text[-half:].partition("\n")[2]
