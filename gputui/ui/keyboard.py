"""Gives each key to whatever has the first claim to it."""

from collections.abc import Callable
from functools import partial

from gputui.model.process_rows import SORT_COLUMNS
from gputui.ui import form_keys, keys, row_keys, signalling
from gputui.ui.dialogs import Confirm, Field, Form
from gputui.ui.monitor import Effect, Monitor
from gputui.ui.nodes import selected_node
from gputui.ui.panels.captures import CapturesPanel
from gputui.ui.panels.details import DetailsPanel
from gputui.ui.panels.environment import EnvironmentPanel
from gputui.ui.panels.flame import FlamePanel
from gputui.ui.panels.jobs import JobsPanel
from gputui.ui.panels.lines import LinesPanel
from gputui.ui.panels.memory import MemoryPanel
from gputui.ui.panels.panel import Panel
from gputui.ui.panels.scalars import ScalarsPanel
from gputui.ui.panels.stack import RanksPanel, StackPanel
from gputui.ui.panels.top import TopPanel
from gputui.ui.panels.users import UsersPanel
from gputui.ui.panels.why import WhyPanel
from gputui.ui.scrolling import FAR
from gputui.views.spans import as_text

# By their actions in the key table.
PANELS: dict[str, type[Panel]] = {
    "why": WhyPanel,
    "lines": LinesPanel,
    "memory": MemoryPanel,
    "dump": StackPanel,
    "dump_all": RanksPanel,
    "top": TopPanel,
    "flame": FlamePanel,
    "nsys": CapturesPanel,
    "scalars": ScalarsPanel,
    "details": DetailsPanel,
    "environment": EnvironmentPanel,
    "jobs": JobsPanel,
    "users": UsersPanel,
}
# These work in a dialog and in the palette too.
TERMINAL_KEYS = {"ctrl+c": Effect("quit"), "ctrl+z": Effect("suspend"), "ctrl+l": Effect("redraw")}
PAGE = 10  # rows


def press(monitor: Monitor, name: str) -> None:
    state = monitor.state
    if name in TERMINAL_KEYS:
        monitor.effects.append(TERMINAL_KEYS[name])
        return
    state.notice = None
    if state.too_small:  # neither a row nor a question is in view
        state.dialog = None
        if keys.latin(name) == "q":
            monitor.effects.append(Effect("quit"))
    elif isinstance(state.dialog, Confirm):
        question, state.dialog = state.dialog, None
        if keys.latin(name).lower() == "y":
            question.confirmed()
    elif isinstance(state.dialog, Form):
        form_keys.press(monitor, state.dialog, name)
    elif key := keys.bound(state.front_scopes, name):
        _press_in_front(monitor, key.action)
    elif (key := keys.bound(state.feed.scopes, name)) and key.action == "ending":
        _show_ending(monitor)
    elif key:
        arguments = [name] if key.takes_name else []
        getattr(state.feed, "do_" + key.action)(*arguments)
    elif key := keys.bound((keys.EVERYWHERE,), name):
        _act(monitor, key.action)


def _press_in_front(monitor: Monitor, action: str) -> None:
    state = monitor.state
    if state.front_panel or not state.shows_nodes:
        getattr(state.front_panel or state.charts, "do_" + action)()
    elif action in keys.MOVES:
        _move(monitor, action)
    elif monitor.drawing.blocks["nodes"].shows(selected_node(state.feed) // monitor.drawing.nodes_across):
        monitor.enter_node()
    else:
        state.node_scroll.follows_selection = True


def _act(monitor: Monitor, action: str) -> None:
    if action in PANELS and action in keys.ON_A_ROW:
        row_keys.open_on_selection(monitor, PANELS[action])
    elif action in PANELS:
        monitor.open(PANELS[action])
    elif action in keys.MOVES:
        _move(monitor, action)
    else:
        ACTIONS[action](monitor)


def _move(monitor: Monitor, action: str) -> None:
    state = monitor.state
    if state.front_panel or state.maximized:
        return
    line = monitor.drawing.nodes_across if state.shows_nodes else 1
    forward = {"right": 1, "down": line, "page_down": PAGE * line, "last": FAR}
    back = {"left": -1, "up": -line, "page_up": -PAGE * line, "first": -FAR}
    step = (forward | back)[action]
    if state.shows_nodes:
        monitor.select_node(selected_node(state.feed) + step)
    else:
        state.selection.move(step, monitor.clock())


def _show_ending(monitor: Monitor) -> None:
    from gputui.ui.panels.ending import EndingPanel  # it would delay the live screen's first frame

    monitor.open(EndingPanel)


def _filter(monitor: Monitor) -> None:
    monitor.show(None)
    selection = monitor.state.selection
    entry = Field("Filter", selection.listing.filter, changed=monitor.filter_rows)
    monitor.open_dialog(Form([entry], cancelled=partial(selection.restore, selection.subject)))


def _sort_beside(step: int, monitor: Monitor) -> None:
    table, current = monitor.drawing.process_table, monitor.state.selection.listing.sort
    names = [name for name in SORT_COLUMNS if table is None or name in table.names]
    if current in names:
        monitor.sort_by(names[(names.index(current) + step) % len(names)])
    elif names:
        monitor.sort_by(names[0])


def _copy(monitor: Monitor) -> None:
    state, moment = monitor.state, monitor.feed.moment
    panel = state.front_panel or (state.charts if state.maximized else None)

    def send(text: str) -> None:
        monitor.effects.append(Effect("copy", text))
        monitor.tell("Sent to the terminal's clipboard. Under tmux, that takes `set -g set-clipboard on`.")

    if panel and moment:
        monitor.run(panel.exporter(moment), send)
    else:
        send(as_text(monitor.drawing.lines[: monitor.drawing.blocks["bottom"].y]).rstrip() + "\n")


def _effect(effect: Effect, monitor: Monitor) -> None:
    monitor.effects.append(effect)


ACTIONS: dict[str, Callable[[Monitor], None]] = {
    "filter": _filter,
    "mine": Monitor.toggle_mine,
    "mark": signalling.mark,
    "mark_job": signalling.mark_job,
    "tree": Monitor.toggle_tree,
    "sort_next": partial(_sort_beside, 1),
    "sort_previous": partial(_sort_beside, -1),
    "reverse": lambda monitor: monitor.sort_by(monitor.state.selection.listing.sort),
    "terminate": partial(signalling.offer_signal, "SIGTERM"),
    "kill": partial(signalling.offer_signal, "SIGKILL"),
    "interrupt": partial(signalling.offer_signal, "SIGINT"),
    "next": partial(row_keys.step_with_panel, 1),
    "previous": partial(row_keys.step_with_panel, -1),
    "pause": Monitor.toggle_pause,
    "earlier": partial(Monitor.travel, direction=-1),
    "later": partial(Monitor.travel, direction=1),
    "earlier_event": partial(Monitor.travel, direction=-1, to_event=True),
    "later_event": partial(Monitor.travel, direction=1, to_event=True),
    "record": Monitor.toggle_recording,
    "demo": Monitor.open_demo,
    "maximize": Monitor.toggle_maximized,
    "copy": _copy,
    "back": Monitor.back,
    "help": Monitor.toggle_help,
    "palette": partial(_effect, Effect("palette")),
    "quit": partial(_effect, Effect("quit")),
}
