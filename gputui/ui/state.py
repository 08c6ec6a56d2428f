"""Everything that the screen shows. A Monitor owns it; drawing only reads it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from gputui.ui import keys
from gputui.ui.capture_watch import CaptureWatch
from gputui.ui.dialogs import Dialog
from gputui.ui.feed import Feed
from gputui.ui.job_progress import JobProgress
from gputui.ui.panels.help import HelpPanel
from gputui.ui.panels.history import HistoryPanel
from gputui.ui.panels.panel import Panel
from gputui.ui.recording import Recording
from gputui.ui.scrolling import Scroll, Size
from gputui.ui.selection import Selection

SMALLEST = Size(30, 8)


class Notice(NamedTuple):
    text: str
    style: str
    until: float


@dataclass
class ScreenState:
    home: Feed  # what gputui was started on
    feed: Feed  # that, or a Slurm job or the demo that the user has opened
    selection: Selection
    charts: HistoryPanel  # shown where no panel is open
    recording: Recording
    captures: CaptureWatch
    has_demo: bool
    size: Size = field(default=Size(80, 24))
    panel: Panel | None = None
    panel_maximized: bool = False
    help: HelpPanel | None = None  # lies over the panel, which goes on
    help_maximized: bool = False
    inside_node: bool = False
    node_scroll: Scroll = field(default_factory=Scroll)
    progress: JobProgress | None = None
    logdirs: dict[object, str] = field(default_factory=dict)  # that the user named, by Subject.process_key
    dialog: Dialog | None = None
    entries: dict[str, list[str]] = field(default_factory=dict)  # each prompt's history, by its label
    notice: Notice | None = None

    @property
    def front_panel(self) -> Panel | None:
        return self.help or self.panel

    @property
    def maximized(self) -> bool:
        return self.help_maximized if self.help else self.panel_maximized

    @property
    def too_small(self) -> bool:
        return self.size.width < SMALLEST.width or self.size.height < SMALLEST.height

    @property
    def visiting(self) -> bool:
        return self.feed is not self.home

    @property
    def shows_nodes(self) -> bool:
        return not self.inside_node and len(self.feed.moments) > 1

    @property
    def offers_demo(self) -> bool:
        moment = self.feed.moment
        return self.has_demo and not self.visiting and moment is not None and not moment.frame.gpus

    @property
    def highlights_selection(self) -> bool:
        """There is never more than one selection on the screen."""
        return not (self.front_panel and self.front_panel.has_own_selection)

    @property
    def front_scopes(self) -> tuple[str, ...]:
        if self.front_panel:
            return self.front_panel.scopes
        return (keys.NODES,) if self.shows_nodes else self.charts.scopes

    @property
    def scopes(self) -> tuple[str, ...]:
        """Of the keys that work now, in the order of their claims."""
        return (*self.front_scopes, *self.feed.scopes, keys.EVERYWHERE)
