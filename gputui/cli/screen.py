"""`gputui` in a terminal."""

import gc
import os
import sys
from argparse import Namespace
from contextlib import closing

from gputui.cli import output
from gputui.config.settings import load_settings
from gputui.config.themes import DEFAULT_THEME, load_theme
from gputui.sources.local import LocalSource
from gputui.sources.source import Source
from gputui.state.process_rows import Listing


def run(arguments: Namespace) -> int:
    gc.disable()  # until the screen is up: importing makes many objects and no garbage
    settings = load_settings()
    theme = load_theme(arguments.theme or settings.theme or _fitting_theme())
    source = _demo() if arguments.demo else LocalSource(arguments.interval or settings.interval)
    ascii_only = arguments.ascii or (not output.shows_unicode() if settings.ascii is None else settings.ascii)
    colors = theme.colors if output.wants_color() else {}

    # The first frame is collected while Textual is imported.
    from gputui.ui.monitor import Monitor

    with closing(Monitor(source, Listing(settings.sort, tree=settings.tree), arguments.ids, _demo)) as monitor:
        if warnings := (*settings.warnings, *theme.warnings):
            monitor.context.warn(" ".join(warnings))
        if not sys.stderr.isatty():
            os.dup2(sys.stdout.fileno(), 2)  # where Textual draws
        if not ascii_only and sys.__stderr__:
            sys.__stderr__.reconfigure(encoding="utf-8")
        os.environ["TEXTUAL_DISABLE_KITTY_KEY"] = "1"  # its key reports bypass input methods, and outlive a dropped ssh
        from gputui.ui.app import Screen

        screen = Screen(monitor, colors, ascii_only)
        screen.run(mouse=settings.mouse)
        return screen.return_code or 0


def _demo() -> Source:
    from gputui.sources.demo import DemoSource

    return DemoSource()


def _fitting_theme() -> str:
    terminal = os.environ.get("TERM", "")
    rich_in_colors = os.environ.get("COLORTERM") in ("truecolor", "24bit") or terminal.endswith(("256color", "kitty"))
    return DEFAULT_THEME if rich_in_colors else "16color"
