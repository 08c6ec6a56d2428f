"""A terminal that is sent only the changes shows the same as one that is sent each screen afresh."""

import pyte
from hypothesis import given
from hypothesis import strategies as st
from rich.color import ColorSystem

from gputui.config.themes import load_theme
from gputui.ui.painter import Painter
from gputui.views.spans import crop

WIDTH, HEIGHT = 12, 3
STYLES = ["", "muted", "accent bold", "warn bold reverse", "util on_selection", "on_bar"]
spans = st.tuples(st.text("ab ⣿━한", max_size=5), st.sampled_from(STYLES))
lines = st.lists(spans, max_size=5).map(lambda line: crop(line, WIDTH, pad=True))
screens = st.lists(lines, min_size=HEIGHT, max_size=HEIGHT)


def painter(theme="dark", system=ColorSystem.TRUECOLOR):
    return Painter(load_theme(theme).colors, system, False)


def shown(painted):
    screen = pyte.Screen(WIDTH, HEIGHT)
    pyte.Stream(screen).feed(painted)
    return [[screen.buffer[y][x] for x in range(WIDTH)] for y in range(HEIGHT)]


@given(st.lists(screens, min_size=1, max_size=4), st.sampled_from(["dark", "16color"]))
def test_changes_add_up_to_the_last_screen(history, theme):
    assert shown("".join(map(painter(theme).paint, history))) == shown(painter(theme).paint(history[-1]))


def test_each_span_has_its_own_look_and_none_of_its_neighbours():
    colors = {role: color[1:] for role, color in load_theme("dark").colors.items()}
    first, second, third, *_ = shown(painter().paint([[("a", "warn bold"), ("b", "warn on_bar"), ("c", "")]]))[0]
    assert first[:4] == ("a", colors["warn"], colors["background"], True)
    assert second[:4] == ("b", colors["warn"], colors["bar"], False)
    assert third[:4] == ("c", colors["text"], colors["background"], False)


def test_only_what_changed_is_sent_until_it_is_told_to_forget():
    sixteen = painter("16color", ColorSystem.STANDARD)
    sixteen.paint([[("GPU ", ""), ("97%", "util")]])
    assert sixteen.paint([[("GPU ", ""), ("98%", "util")]]) == "\x1b[1;5H\x1b[0;32m98%\x1b[0m"
    assert sixteen.paint([[("GPU ", ""), ("98%", "util")]]) == ""
    sixteen.forget()
    assert "GPU" in sixteen.paint([[("GPU ", ""), ("98%", "util")]])


def test_with_256_colours_the_bar_is_a_grey_that_differs_from_the_background():
    bar, body, *_ = shown(painter("dark", ColorSystem.EIGHT_BIT).paint([[("a", "on_bar"), ("b", "")]]))[0]
    assert (bar.bg, body.bg) == ("262626", "121212")
