"""The bottom line: as many key hints as fit."""

from functools import lru_cache

from gputui.ui import keys
from gputui.views.spans import Line, cells, spread

Hint = tuple[str, str]  # a key's name, and its word
Scopes = tuple[str, ...]

IN_A_REPLAY = [("space", "pause"), ("]", "seek"), ("w", "why"), ("d", "dump"), ("}", "event"), (">", "faster")]


def _hints(scopes: Scopes, shadowing: Scopes = ()) -> list[Hint]:
    offered = (key for scope in scopes for key in keys.KEYS[scope] if key.hint)
    return [(key.names[0], key.hint) for key in offered if not keys.bound(shadowing, key.names[0])]


def _width(hints: list[Hint]) -> int:
    return sum(cells(keys.key_label(name) + word) + 3 for name, word in hints)


@lru_cache(maxsize=8)
def footer(
    panel: Scopes | None, charts: Scopes, lead: tuple[Hint, ...], width: int
) -> tuple[Line, list[tuple[int, str]]]:
    """The line, and each hint's right edge with its key, for the mouse."""
    if panel is None:
        hints = [*lead, *_hints((keys.EVERYWHERE, *charts))]
    else:
        hints = [("escape", "back"), *_hints(panel), *_hints((keys.EVERYWHERE,), panel)]
    hints = [hint for at, hint in enumerate(hints) if hint[0] not in dict(hints[:at])]
    last = [("?", "help"), ("q", "quit")]
    while hints and _width(hints + last) >= width:
        hints.pop()
    left, right = (
        [span for name, word in part for span in ((f" {keys.key_label(name)}", "accent bold"), (f" {word} ", ""))]
        for part in (hints, last)
    )
    edges = [(_width(hints[: at + 1]), name) for at, (name, _) in enumerate(hints)]
    edges += [(width - _width(last), ""), (width - _width(last[1:]), "?"), (width, "q")]
    return spread(left, right, width) if hints else right, edges
