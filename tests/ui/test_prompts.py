"""Prompts, forms and the command palette."""

import pytest

from gputui.model.requests import DumpStacks, FindLogdirs, LaunchCapture, ReadScalars, SendSignal
from gputui.model.series import Logdirs
from tests.made_up import frames, scalars, stacks
from tests.ui.rig import Rig, key_event

ANSWERS = {DumpStacks: stacks.ONE, FindLogdirs: Logdirs("/runs"), ReadScalars: scalars.answer}


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Rig(frames.training(), answers=ANSWERS)


def entry(rig, label):
    line = next(line for line in rig.text().splitlines() if line.startswith(f" {label}:"))
    return line.partition(":")[2].strip()


@pytest.mark.parametrize(
    ("keys", "text"),
    [
        (("left", "left", "X"), "serXve"),
        (("home", "delete", "end", "backspace", "!"), "erv!"),
        (("space", *"py", "ctrl+w", "q"), "serve q"),
        (("left", "ctrl+u"), "e"),
        (("home", "right", "ctrl+k", "ㅂ", "["), "sㅂ["),
    ],
)
def test_editing_keys_keep_their_order_even_in_one_packet(rig, keys, text):
    rig.send(*map(key_event, ("/", *"serve", *keys)))
    assert entry(rig, "Filter") == rig.monitor.state.selection.listing.filter == text


def test_the_cursor_is_shown_where_it_is(rig):
    row = rig.press("/", *"abc", "left", "left").cells()[-2]
    assert [cell.data for cell in row if cell.reverse] == ["b"]


def test_a_paste_goes_in_at_the_cursor_as_one_safe_line(rig):
    assert entry(rig.press("/", "z", "home").paste("a\nb\x1b"), "Filter") == r"a b\x1bz"


def test_escape_restores_the_filter_and_the_selection(rig):
    rig.press("/", *"train", "enter", "down", "down", "/", "ctrl+u", *"serve")
    assert rig.selected == 977
    assert "filter: train" in rig.press("escape").text() and rig.selected == 41822


def test_escape_restores_a_panels_filter(rig):
    assert "tags: loss " in rig.press("s", "/", *"loss", "enter", "/", *"xy", "escape").text()


def test_history_is_by_prompt_and_keeps_the_draft(rig):
    rig.press("/", *"one", "enter", "/", "ctrl+u", *"py", "enter", "/", "ctrl+u", "d")
    seen = [entry(rig.press(key), "Filter") for key in ("up", "up", "up", "down", "down", "down")]
    assert seen == ["py", "one", "one", "py", "d", "d"]
    assert entry(rig.press("escape", "s", "/", "up"), "Tags") == ""


def test_tab_completes_a_path(rig, tmp_path):
    for name in ("results one", "results two", ".hidden"):
        (tmp_path / name).mkdir()
    assert entry(rig.press("d", "S", "ctrl+u", "tab"), "Save as") == "results"
    assert "one/  two/" in rig.press("tab").text()
    assert entry(rig.press("t", "tab"), "Save as") == "results two/"
    assert "No path starts" in rig.press("a", "tab").text()
    rig.press("enter")
    assert "data.py:23" in (tmp_path / "results two/a").read_text()


def test_the_form_goes_back_completes_and_names_what_is_wrong(rig, tmp_path):
    (tmp_path / "my train.py").touch()
    assert "Command: as in" in rig.press("n", "c", "enter").text()
    rig.press(*"python", "space", "m", "tab", "enter", "enter", "enter", "ctrl+u", *"soon", "enter")
    assert rig.monitor.state.dialog.message.startswith("Capture after:")
    rig.press("ctrl+u", "3", "shift+tab").click(*rig.find("Command:")).press("space", "x", *["enter"] * 4)
    assert rig.asked(LaunchCapture) == []
    (request,) = rig.press("y").asked(LaunchCapture)
    assert (request.command, request.delay) == (("python", "my train.py", "x"), 3)


def test_the_palette_runs_a_command_by_its_name(rig):
    assert "Stack · PID 41820" in rig.press("ctrl+p", *"dump", "enter").text()
    assert "data.py" in rig.text() and "frames in torch" not in rig.press("ctrl+p", *"unfold", "enter").text()


def test_the_palette_takes_a_command_that_comes_in_one_packet(rig):
    rig.send(*map(key_event, ("ctrl+p", *"kill", "enter")))
    assert "Kill me's process 41820" in rig.text()


def test_the_palette_takes_arrows_and_clicks(rig):
    assert "All ranks" in rig.press("ctrl+p", *"dump", "down", "enter").text()
    assert "Filter:" in rig.press("ctrl+p").click(*rig.find("filter by words")).text()
    assert "command's name" not in rig.press("escape", "ctrl+p").click(1, 38).text()
    assert "zzz" in rig.press("ctrl+p", *"zzz", "enter").text()


def test_letters_typed_in_the_palette_are_not_keys(rig):
    rig.press("ctrl+p", *"Kyq", "escape")
    assert rig.asked(SendSignal) == [] and "command's name" not in rig.text() and not rig.finished
    assert rig.press("ctrl+p", "ctrl+c").finished


def test_the_palette_keeps_to_ascii():
    assert Rig(frames.training(), ascii_only=True, size=(80, 24)).press("ctrl+p").text().isascii()
