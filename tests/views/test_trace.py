from math import nan

from hypothesis import given
from hypothesis import strategies as st

from gputui.views import trace
from gputui.views.spans import plain


def drawn(values, width, height=1):
    return [plain(line) for line in trace.draw([(values, "util")], 3, width, height)]


def test_a_value_for_each_dot():
    assert drawn([0, 1, 2, 3], 2) == ["⡠⠊"]


def test_a_jump_is_joined_and_a_gap_is_not():
    assert drawn([0, 3], 1, 2) == ["⢸", "⡇"]
    assert drawn([0, nan, nan, nan, nan, 3], 3) == ["⡀ ⠈"]


def test_few_values_are_stretched_and_nothing_is_drawn_before_the_first():
    assert drawn([0, 3], 2) == ["⡠⠊"]
    assert drawn([nan, nan, 3, 3], 5) == ["   ⠉⠉"]


def test_the_last_trace_colours_a_cell_that_both_cross():
    assert trace.draw([([0] * 4, "sm"), ([nan, nan, 3, 3], "util")], 3, 2, 1) == [[("⣀", "sm"), ("⣉", "util")]]


@given(st.lists(st.floats(-1e9, 1e9) | st.just(nan), max_size=20), st.integers(1, 5))
def test_any_values_stay_inside(values, height):
    rows = drawn(values, 10, height)
    assert len(rows) == height and all(len(row) <= 10 for row in rows)
    assert any(rows) == any(value == value for value in values)
