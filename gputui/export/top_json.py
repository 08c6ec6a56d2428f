"""The hottest functions or lines as JSON."""

from typing import Any

from gputui.stacks.tally import Tally


def top_json(tally: Tally, by_line: bool, idle_too: bool) -> dict[str, Any]:
    functions = [
        {
            "function": call.function,
            "file": call.file,
            "line": call.line,
            "own": round(own, 2),
            "total": round(total, 2),
        }
        for call, own, total in tally.hottest(by_line, idle_too)
    ]
    rates = {name: None if (rate := tally.rate(name)) is None else round(rate, 1) for name in ("active", "gil")}
    return {"version": 1, "samples": tally.samples(idle_too), **rates, "functions": functions}
