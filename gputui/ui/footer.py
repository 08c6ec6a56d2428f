"""The bottom line: as many key hints as fit."""

from functools import lru_cache
from typing import NamedTuple

from gputui.ui import keys
from gputui.ui.state import ScreenState
from gputui.views.spans import Line, cells, spread


class Hint(NamedTuple):
    key: str
    word: str


class Footer(NamedTuple):
    line: Line
    spans: list[tuple[range, str]]  # each hint's cells and key, for the mouse


IN_A_REPLAY = (
    Hint("space", "pause"),
    Hint("]", "seek"),
    Hint("w", "why"),
    Hint("d", "dump"),
    Hint("}", "event"),
    Hint(">", "faster"),
)
ON_THE_LIVE_SCREEN = (
    Hint("w", "why"),
    Hint("g", "lines"),
    Hint("M", "memory"),
    Hint("d", "dump"),
    Hint("K", "kill"),
    Hint("/", "filter"),
    Hint("u", "users"),
    Hint("s", "scalars"),
)
WITH_MARKS = (
    Hint("T", "terminate"),
    Hint("K", "kill"),
    Hint("I", "interrupt"),
    Hint("x", "mark"),
    Hint("escape", "unmark"),
)
AT_THE_RIGHT = (Hint("?", "help"), Hint("q", "quit"))


def draw_footer(state: ScreenState) -> Footer:
    panel = state.front_panel
    if panel is None:
        hints = [*_leading_hints(state), *_hints_of((keys.EVERYWHERE, *state.charts.scopes))]
        return _fit(tuple(hints), state.size.width)
    hints = [Hint("escape", "back"), *_hints_of(panel.scopes)]
    hints += [Hint("F", "shrink" if state.maximized else "full"), Hint("C", "copy")]
    for key in keys.reachable((*panel.scopes, keys.EVERYWHERE)):
        refused = key.action in keys.ON_A_ROW and (panel.has_own_selection or state.maximized)
        if key.hint and not refused:
            hints.append(Hint(key.names[0], key.hint))
    return _fit(tuple(hints), state.size.width)


def _leading_hints(state: ScreenState) -> list[Hint]:
    hints = list(WITH_MARKS) if state.selection.marks and state.feed.live and not state.maximized else []
    if state.maximized:
        hints.append(Hint("escape", "back"))
    elif state.feed.frozen:
        hints.append(Hint("escape", "live"))
    elif state.inside_node:
        hints.append(Hint("escape", "nodes"))
    elif state.visiting:
        hints.append(Hint("escape", "leave"))
    if state.offers_demo:
        hints.append(Hint("m", "demo"))
    if state.shows_nodes:
        hints += [Hint("enter", "node"), Hint("w", "why"), Hint("D", "ranks")]
    hints += ON_THE_LIVE_SCREEN if state.feed.live else IN_A_REPLAY
    return hints


@lru_cache
def _hints_of(scopes: tuple[str, ...]) -> tuple[Hint, ...]:
    return tuple(Hint(key.names[0], key.hint) for key in keys.reachable(scopes) if key.hint)


@lru_cache(maxsize=8)
def _fit(offered: tuple[Hint, ...], width: int) -> Footer:
    hints: list[Hint] = []
    room = width - sum(map(_width, AT_THE_RIGHT))
    for hint in offered:
        if any(hint.key == taken.key for taken in hints):
            continue
        if _width(hint) >= room:
            break
        hints.append(hint)
        room -= _width(hint)
    spans, x = [], 0
    for hint in (*hints, *AT_THE_RIGHT):
        if hint is AT_THE_RIGHT[0]:
            x += room
        spans.append((range(x, x + _width(hint)), hint.key))
        x += _width(hint)
    return Footer(spread(_line(tuple(hints)) or [(" ", "")], _line(AT_THE_RIGHT), width), spans)


def _width(hint: Hint) -> int:
    return cells(keys.key_label(hint.key) + hint.word) + 3


def _line(hints: tuple[Hint, ...]) -> Line:
    return [span for key, word in hints for span in ((f" {keys.key_label(key)}", "accent bold"), (f" {word} ", ""))]
