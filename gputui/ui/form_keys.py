"""The keys of a prompt or a form, but for those that edit its text."""

import os
from functools import partial

from gputui.ui import keys
from gputui.ui.dialogs import Field, Form
from gputui.ui.monitor import Monitor

LONGEST_HISTORY = 100
MOST_CANDIDATES_SHOWN = 40


def press(monitor: Monitor, form: Form, name: str) -> None:
    key = keys.bound((keys.FORM,), name)
    history = monitor.state.entries.get(form.focused.label, [])
    match key.action if key else None:
        case "accept":
            _accept(monitor, form)
        case "cancel":
            monitor.state.dialog = None
            form.cancel()
        case "older":
            form.focused.recall(history, 1)
        case "newer":
            form.focused.recall(history, -1)
        case "complete":
            _complete(monitor, form)
        case "previous":
            form.move_focus(-1)


def _accept(monitor: Monitor, form: Form) -> None:
    if not form.accept():
        return
    for entry in form.fields:
        _remember(monitor.state.entries.setdefault(entry.label, []), entry.text)
    monitor.state.dialog = None
    if form.entered:
        form.entered()


def _remember(history: list[str], text: str) -> None:
    if text in history:
        history.remove(text)
    if text.strip():
        history.append(text)
    del history[:-LONGEST_HISTORY]


def _complete(monitor: Monitor, form: Form) -> None:
    entry = form.focused
    if entry.complete:
        monitor.run(partial(entry.complete, entry.text), partial(_completed, form, entry, entry.text))
    else:
        form.move_focus(1)


def _completed(form: Form, entry: Field, typed: str, candidates: list[str]) -> None:
    if entry is not form.focused or entry.text != typed:  # the user has gone on
        return
    if not candidates:
        form.message = "No path starts like this."
        return
    form.edit(os.path.commonprefix(candidates))  # noqa: RUF071 (by letters is what is wanted)
    if len(candidates) > 1:
        start = max(typed.rfind("/"), typed.rfind(" ")) + 1
        form.message = "  ".join(path[start:] for path in candidates[:MOST_CANDIDATES_SHOWN])
