"""`gputui` in a terminal."""

import gc
import io
import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import closing

from gputui.cli import output
from gputui.config.settings import load_settings
from gputui.config.themes import DEFAULT_THEME, load_theme
from gputui.sources.local import LocalSource
from gputui.state.process_rows import Listing
from gputui.ui.context import Context
from gputui.ui.feed import Feed
from gputui.ui.ink import Ink
from gputui.ui.monitor import Monitor
from gputui.ui.panels.panel import Panel
from gputui.ui.start import color_system, open_screen


def run(arguments: Namespace, first_panel: Callable[[Context], Panel] | None = None, feed: Feed | None = None) -> int:
    gc.disable()  # until the screen is up: importing makes many objects and no garbage
    settings = load_settings()
    fitting_theme = "16color" if color_system().name == "STANDARD" else DEFAULT_THEME
    theme = load_theme(arguments.theme or settings.theme or fitting_theme)
    feed = feed or (
        _demo() if arguments.demo else Feed(LocalSource(arguments.interval or settings.interval), arguments.ids)
    )
    ascii_only = arguments.ascii or (not output.shows_unicode() if settings.ascii is None else settings.ascii)
    colors = theme.colors if output.wants_color() else {}

    with closing(Monitor(feed, Listing(settings.sort, tree=settings.tree), _demo)) as monitor:
        monitor.context.logdir = arguments.logdir
        if first_panel:
            monitor.show(first_panel(monitor.context))
        if warnings := (*settings.warnings, *theme.warnings):
            monitor.context.warn(" ".join(warnings))
        if not ascii_only and isinstance(sys.stderr, io.TextIOWrapper):
            sys.stderr.reconfigure(encoding="utf-8", errors="replace")
        return open_screen(monitor, Ink(colors, ascii_only), settings.mouse)


def _demo() -> Feed:
    from gputui.sources.demo import demo_source
    from gputui.ui.replay_feed import ReplayFeed

    return ReplayFeed(demo_source())
