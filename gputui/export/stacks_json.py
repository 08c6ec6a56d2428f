"""Stacks as JSON."""

from collections.abc import Sequence
from typing import Any

from gputui.model.stacks import Call, Dump
from gputui.stacks import groups


def call_json(call: Call) -> dict[str, Any]:
    found = {"function": call.function, "file": call.file, "line": call.line, "path": call.path, "source": call.source}
    return found | ({"locals": {local.name: local.value for local in call.locals}} if call.locals else {})


def groups_json(dumps: Sequence[Dump], with_threads: bool = False) -> list[dict[str, Any]]:
    def process(dump: Dump) -> dict[str, Any]:
        threads = [
            {
                "name": thread.name,
                "active": thread.active,
                "gil": thread.gil,
                "frames": list(map(call_json, thread.calls)),
            }
            for thread in dump.threads
        ]
        identity = {"host": dump.host, "pid": dump.pid, "rank": dump.rank, "worker_of": dump.worker_of}
        return identity | ({"threads": threads} if with_threads else {})

    workers = groups.by_stack(dump for dump in dumps if dump.worker_of is not None)
    return [
        {
            "processes": list(map(process, group.dumps)),
            "frames": list(map(call_json, group.calls)),
            "parting": group.parting,
        }
        for group in (*groups.rank_groups(dumps), *workers)
    ]


def dump_json(dumps: Sequence[Dump]) -> dict[str, Any]:
    errors = [{"host": dump.host, "pid": dump.pid or None, "error": dump.error} for dump in dumps if dump.error]
    return {"version": 1, "groups": groups_json(dumps, with_threads=True), "errors": errors}
