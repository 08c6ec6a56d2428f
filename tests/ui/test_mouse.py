from dataclasses import replace

import pytest
from textual import events

from gputui.model.requests import ReadEnvironment
from tests.made_up import frames
from tests.ui.rig import Rig

CROWDED = frames.frame([frames.busy_gpu(0)], [frames.process(100 + n, 0) for n in range(40)])
VARIABLES = {f"NAME_{n:03}": "x" for n in range(200)}


@pytest.fixture
def rig():
    return Rig(CROWDED, answers={ReadEnvironment: VARIABLES}).press("e")


def thumb(rig, block):
    area = rig.monitor.drawing.blocks[block]
    return [y for y, row in enumerate(rig.cells()) if row[-1].reverse and y - area.y in area.list_area]


def test_the_wheel_scrolls_what_is_under_the_pointer(rig):
    text = rig.wheel(*rig.find("NAME_005")).text()
    assert "NAME_002" not in text and "NAME_003" in text and "1-6 of 40" in text
    text = rig.wheel(*rig.find(" 102 ")).text()
    assert "NAME_003" in text and "4-9 of 40" in text and rig.selected == 100
    assert "4-9 of 40" in rig.feed(replace(CROWDED, time=frames.NOW + 1)).text()


@pytest.mark.parametrize("button", [2, 3])
def test_only_the_left_button_clicks(rig, button):
    for place in (rig.find(" 102 "), rig.find("quit"), (119, 35)):
        rig.click(*place, button)
    assert rig.selected == 100 and "NAME_000" in rig.text() and not rig.finished


def test_a_scrollbar_shows_the_position_and_pages_and_is_dragged(rig):
    first = rig.find("NAME_000")[1]
    assert thumb(rig, "panel")[0] == first
    assert "NAME_000" not in rig.click(119, 37).text()
    assert thumb(rig.press("end"), "panel")[-1] == 38
    rig.mouse(events.MouseDown, 119, 38).mouse(events.MouseMove, 100, 2).mouse(events.MouseUp, 100, 2)
    assert "NAME_000" in rig.text()
    assert thumb(rig.press("/", *"_00", "enter"), "panel") == []


def test_a_click_picks_a_node_and_a_second_enters_it():
    rig = Rig(*(replace(frames.training(), host=f"node{n}") for n in range(3)))
    place = rig.find("node2")
    assert "▶node2" in rig.click(*place).text()
    assert "gputui  node2" in rig.click(*place).text() and "COMMAND" in rig.text()
