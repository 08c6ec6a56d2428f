from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from gputui.views.glyphs import to_ascii
from gputui.views.spans import crop, fit, plain, wrap

TEXT = st.text(st.sampled_from("a 한é\u0301⣿─°\x1b\n\x9b\u202e\udc80[/]"), max_size=40)


@given(TEXT, TEXT, st.integers(0, 60))
def test_any_text_fills_exactly_its_cells_and_holds_no_control(first, second, width):
    for text in (fit(first, width), plain(crop([(first, ""), (second, "bold")], width, pad=True))):
        assert cell_len(text) == len(to_ascii(text)) == width
        assert text.isprintable()


@given(st.text("ab 한", max_size=60), st.integers(4, 30))
def test_wrapping_loses_only_spaces(text, width):
    lines = list(map(plain, wrap(text, width)))
    assert "".join(lines).replace(" ", "") == text.replace(" ", "")
    assert max(map(cell_len, lines)) <= width
