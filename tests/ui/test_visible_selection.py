"""A key acts only on what is visibly selected."""

import re
from dataclasses import replace

import pytest

from gputui.model.cluster import Cluster, Job
from gputui.model.requests import ReadCluster, SendSignal
from tests.made_up import frames
from tests.ui.rig import Rig

ROW_KEYS = "TKIdpfensw"
CLUSTER = {ReadCluster: Cluster(0, (Job("1", "1", "train", "RUNNING"),))}
LOGIN_NODE = frames.frame([], [frames.process(7, origin="python")], error="No driver.")


def about_a_process(rig):
    """The requests that name a process, but for the search for its step and loss."""
    named = [request for request in rig.source.asked if hasattr(request, "target") or hasattr(request, "targets")]
    return [request for request in named if type(request).__name__ != "FindLogdirs"]


@pytest.mark.parametrize("frame", [LOGIN_NODE, frames.training()], ids=["login node", "GPU node"])
def test_under_the_slurm_list(frame):
    rig = Rig(frame, answers=CLUSTER).press("b")
    for key in ROW_KEYS:
        assert "That key is for a process" in rig.press(key).text()
        assert about_a_process(rig.press("y")) == []


def test_in_the_overview_of_nodes():
    rig = Rig(frames.training(), replace(frames.training(), host="node18"))
    for key in "TKIdpfen":
        assert about_a_process(rig.press("end", "tab", key, "y")) == []
        assert "▶ 41820" in rig.text()
        rig.press("escape")


def test_in_a_tiny_terminal():
    rig = Rig(frames.training(), size=(20, 5))
    for key in ROW_KEYS:
        assert about_a_process(rig.press(key, "y")) == []


def test_end_in_a_panel_leaves_the_rows_alone():
    assert Rig(frames.training()).press("f", "end").selected == 41820


CROWDED = frames.frame([frames.busy_gpu(0)], [frames.process(100 + n, 0) for n in range(60)])


@pytest.mark.parametrize("key", "Kd")
def test_a_row_that_was_scrolled_away_comes_back_first(key):
    rig = Rig(CROWDED)
    rig.wheel(*rig.find(" 105 "))
    assert about_a_process(rig.press(key, "y")) == [] and "▶ 100" in re.sub(" +", " ", rig.text())
    assert len(about_a_process(rig.press(key, "y"))) == 1


@pytest.mark.parametrize("keys", [("F",), ("?",), ("D", "F")], ids="".join)
@pytest.mark.parametrize("key", "Kd")
def test_behind_a_panel_that_has_the_whole_screen(keys, key):
    rig = Rig(frames.training(), size=(80, 24)).press(*keys, "down", "end")
    rig.source.asked.clear()
    assert about_a_process(rig.press(key, "y")) == [] and "▶ 41820" in rig.text()


def test_a_panel_that_names_the_process_leads_to_other_panels_but_not_to_a_signal():
    rig = Rig(frames.training()).press("d", "F", "tab", "e")
    assert "Environment · PID 41821" in rig.text() and "COMMAND" not in rig.text()
    assert rig.press("K", "y").asked(SendSignal) == []


def test_a_question_that_has_shrunk_out_of_view_is_not_confirmed():
    assert Rig(frames.training()).press("K").resize(20, 5).press("y").asked(SendSignal) == []


def test_a_filter_that_hides_every_row():
    assert about_a_process(Rig(frames.training()).press("/", *"zzz", "enter", "K", "y", "d")) == []


def test_no_neighbour_is_selected_at_once_when_the_first_process_exits():
    rest = replace(CROWDED, processes=CROWDED.processes[1:])
    rig = Rig(CROWDED, rest)
    assert about_a_process(rig.press("K", "y", "d")) == []
    rig.now += 5
    assert rig.feed(rest).selected == 101


def test_only_the_job_is_marked_under_the_slurm_list():
    assert Rig(frames.training(), answers=CLUSTER).press("b", "tab").text().count("▶") == 1
