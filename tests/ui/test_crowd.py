"""The screen on a crowded server."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputui.model.frame import Allocation
from gputui.model.process_rows import Listing, process_rows
from gputui.model.requests import SendSignal
from gputui.system.errors import Failure
from tests.made_up import frames
from tests.made_up.frames import NOW, crowded
from tests.ui.rig import Rig


def crowd(size=(120, 40), seconds=40, answer=None):
    return Rig(*map(crowded, range(seconds)), size=size, mine_first=True, answers={SendSignal: answer})


def listed(rig):
    return [row.process.pid for row in rig.monitor.state.selection.rows]


@pytest.mark.parametrize("size", [(80, 24), (120, 40)], ids=str)
def test_it_opens_on_my_process_with_the_owner_of_gpu_0_in_view(snapshot, size):
    rig = crowd(size)
    assert rig.selected == 900 and "python ana.py" in rig.text() and "History" not in rig.text()
    assert "K kill" in rig.text()
    snapshot(f"crowded-{size[0]}x{size[1]}", rig.picture())
    snapshot(f"users-{size[0]}x{size[1]}", rig.press("u").picture())


def test_loads_differ_in_colour():
    rig = crowd(seconds=1)
    cells = rig.cells()
    assert len({cells[y][x + 1].fg for x, y in map(rig.find, ("97%", " 3%", "45%"))}) == 3


@pytest.mark.parametrize(
    ("typed", "pids"),
    [
        ("user:BO", [501, 503]),
        ("user:ana,kim", [500, 512]),
        ("idle user:kim", [512]),
        ("gpu:0-1 !user:bo", [500, 502]),
        ("rank:1", [901]),
        ("user:an", []),
    ],
)
def test_filters(typed, pids):
    assert listed(crowd().press("/").paste(typed).press("enter")) == pids


@given(st.text("usergpank:!,-019 ", max_size=12))
def test_any_filter_gives_some_of_the_rows(text):
    assert set(process_rows(crowded(), Listing(filter=text))) <= set(process_rows(crowded(), Listing()))


def test_only_mine_and_one_users():
    rig = crowd(seconds=1)
    assert listed(rig.press("o")) == [900, 901] and "only mine" in rig.text() and "dara" in rig.text()
    assert listed(rig.press("o", "u", "enter")) == list(range(504, 512))


def test_one_question_lists_all_that_are_marked_and_only_they_are_signalled():
    rig = crowd((80, 24), 1).press("X", "down", "down", "x", "K")
    assert "these 3 processes" in rig.text() and "me  900-901" in rig.text() and "ana  500" in rig.text()
    assert rig.press("n").asked(SendSignal) == []
    rig.press("T").feed(replace(crowded(1), processes=crowded(1).processes[1:])).press("y")
    assert {(each.target.pid, each.signal) for each in rig.asked(SendSignal)} == {
        (pid, "SIGTERM") for pid in (500, 900, 901)
    }
    assert "marked" not in rig.text()


def test_a_refusal_among_several_is_told_and_esc_unmarks():
    rig = crowd(seconds=1, answer=lambda request: Failure("It is ana's.") if request.target.pid == 500 else None)
    assert "to 1 of 2 processes. It is ana's." in rig.press("down", "x", "x", "K", "y").text()
    assert "1 marked" in rig.press("x").text() and "marked" not in rig.press("escape").text()


def test_idle_time_says_whether_its_start_was_seen():
    def node(second, host, worked_until):
        card = frames.busy_gpu(0) if second < worked_until else frames.gpu(0)
        job = Allocation("7", "me", (0,), NOW - 9000, None, 0)
        return frames.frame([card], host=host, time=NOW + second, job="7", allocations=(job,))

    rig = Rig(*(node(second, host, until) for second in range(101) for host, until in (("a", 0), ("b", 10))))
    assert "idle for 1m40s+" in rig.text() and "idle for 1m30s\n" in rig.text()
    assert "unused 1m40s+" in rig.press("enter").text() and "GPU 0, idle 1m40s+" in rig.text()


def test_the_overview_has_each_nodes_warnings():
    rig = Rig(*(replace(scene(n), host=scene.__name__) for n in range(40) for scene in (crowded, frames.training)))
    assert "GPU 3 idle" in rig.text(160, 40)
