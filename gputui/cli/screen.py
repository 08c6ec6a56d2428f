"""`gputui` in a terminal."""

import gc
import io
import shutil
import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import closing
from functools import partial

from gputui.cli import output
from gputui.cli.targets import is_remote, open_source
from gputui.config.settings import load_settings
from gputui.config.themes import DEFAULT_THEME, load_theme
from gputui.model.process_rows import Listing
from gputui.ui.context import Context
from gputui.ui.feed import Feed
from gputui.ui.monitor import Monitor
from gputui.ui.painter import Painter
from gputui.ui.panels.panel import Panel
from gputui.ui.start import color_system, open_screen


def run(arguments: Namespace, first_panel: Callable[[Context], Panel] | None = None, feed: Feed | None = None) -> int:
    gc.disable()  # until the screen is up: importing makes many objects and no garbage
    settings = load_settings()
    fitting_theme = "16color" if color_system().name == "STANDARD" else DEFAULT_THEME
    theme = load_theme(arguments.theme or settings.theme or fitting_theme)
    interval = arguments.interval or settings.interval
    feed = feed or (_demo() if arguments.demo else Feed(open_source(arguments, interval), arguments.ids))
    ascii_only = arguments.ascii or (not output.shows_unicode() if settings.ascii is None else settings.ascii)
    colors = theme.colors if output.wants_color() else {}

    job_opener = partial(_job_feed, arguments, interval) if shutil.which("squeue") else None
    with closing(Monitor(feed, Listing(settings.sort, tree=settings.tree), _demo, job_opener)) as monitor:
        monitor.context.logdir = arguments.logdir
        monitor.opens_on_jobs = bool(job_opener) and feed.live and not (first_panel or is_remote(arguments))
        if first_panel:
            monitor.stage.show(first_panel(monitor.context))
        if warnings := (*settings.warnings, *theme.warnings, *filter(None, [feed.source.warning])):
            monitor.context.warn(" ".join(warnings))
        if not ascii_only and isinstance(sys.stderr, io.TextIOWrapper):
            sys.stderr.reconfigure(encoding="utf-8", errors="replace")
        return open_screen(monitor, Painter(colors, color_system(), ascii_only), settings.mouse)


def _demo() -> Feed:
    from gputui.sources.demo import demo_source
    from gputui.ui.replay_feed import ReplayFeed

    return ReplayFeed(demo_source())


def _job_feed(arguments: Namespace, interval: float, job: str) -> Feed:
    return Feed(open_source(Namespace(job=job, hosts=None, via=None, max_nodes=arguments.max_nodes), interval))
