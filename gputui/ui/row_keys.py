"""The keys that act on the selected row. They act only while the user can see what that is."""

from gputui.ui.monitor import Monitor
from gputui.ui.panels.panel import Panel
from gputui.ui.selection import Subject

SELECT_FIRST = "Select a process first, with ↑ and ↓."


def open_on_selection(monitor: Monitor, kind: type[Panel]) -> None:
    state = monitor.state
    if kind.opens_over_nodes and state.shows_nodes:
        monitor.open(kind)
        return
    if not (_named_by_the_panel(monitor) or require_in_view(monitor)):
        return
    if kind.needs_process:
        _select_sole_process(monitor)
    subject = state.selection.subject
    if kind.needs_process and not (subject and subject.process):
        monitor.warn(SELECT_FIRST)
    else:
        monitor.open(kind, subject)


def step_with_panel(step: int, monitor: Monitor) -> None:
    """Goes round the rows that the open panel can be about."""
    state, selection = monitor.state, monitor.state.selection
    front = state.front_panel or state.charts
    if state.shows_nodes or not state.highlights_selection or (state.maximized and not front.moves_along):
        return
    first = len(selection.units) if front.needs_process else 0
    count = len(selection.units) + len(selection.rows) - first
    if count:
        monitor.select(first + ((selection.position or 0) + step - first) % count)


def _named_by_the_panel(monitor: Monitor) -> bool:
    """A panel that has the whole screen says in its title what it is about."""
    state, subject = monitor.state, monitor.state.selection.subject
    panel = state.front_panel
    if not (panel and subject and state.maximized):
        return False
    return panel.names_subject and subject.process is not None and panel.subject.key == subject.key


def require_in_view(monitor: Monitor) -> bool:
    """If the selection is not, this brings it into view where it can, and says why the key did nothing."""
    state, selection, blocks = monitor.state, monitor.state.selection, monitor.drawing.blocks
    if not state.highlights_selection:
        monitor.warn("That key is for a process. Esc closes this list.")
        return False
    if state.shows_nodes:
        monitor.enter_node()
        monitor.warn("Select a process on this node, and press the key again.")
        return False
    if selection.position is None:
        return True
    if blocks["gpus"].shows(selection.selected_unit) or blocks["processes"].shows(selection.selected_row):
        return True
    selection.reveal()
    state.help, state.panel_maximized = None, False
    monitor.warn("The selected row was out of view. Press the key again to act on it.")
    return False


def _select_sole_process(monitor: Monitor) -> None:
    """A card with one process stands for it."""
    selection = monitor.state.selection
    card = selection.subject or Subject("")
    on_card = [at for at, row in enumerate(selection.rows) if row.use and row.use.gpu == card.gpu]
    if card.process is None and len(on_card) == 1:
        selection.select(len(selection.units) + on_card[0], monitor.clock())
