"""A key acts only on what is visibly selected."""

from dataclasses import replace

import pytest

from gputui.model.cluster import Cluster, Job
from gputui.model.requests import ReadCluster
from tests.made_up import frames
from tests.ui.rig import Rig

ROW_KEYS = "TKIdpfensw"
CLUSTER = {ReadCluster: Cluster(0, (Job("1", "1", "train", "RUNNING"),))}
LOGIN_NODE = frames.frame([], [frames.process(7, origin="python")], error="No driver.")


def about_a_process(rig):
    """The requests that name a process, but for the search for its step and loss."""
    named = [request for request in rig.source.asked if hasattr(request, "target") or hasattr(request, "targets")]
    return [request for request in named if type(request).__name__ != "FindLogdirs"]


@pytest.mark.parametrize("key", ROW_KEYS)
@pytest.mark.parametrize("frame", [LOGIN_NODE, frames.training()], ids=["login node", "GPU node"])
def test_under_the_slurm_list(frame, key):
    rig = Rig(frame, answers=CLUSTER).press("b", key)
    assert "Enter opens the job" in rig.text()
    assert about_a_process(rig.press("y")) == []


@pytest.mark.parametrize("key", "TKIdpfen")
def test_in_the_overview_of_nodes(key):
    rig = Rig(frames.training(), replace(frames.training(), host="node18")).press(key, "y")
    assert about_a_process(rig) == []
    assert "▶ 41820" in rig.text()


@pytest.mark.parametrize("key", ROW_KEYS)
def test_in_a_tiny_terminal(key):
    rig = Rig(frames.training())
    rig.text(20, 5)
    rig.monitor.press(key)
    assert about_a_process(rig.press("y")) == []


def test_end_in_a_panel_leaves_the_rows_alone():
    assert Rig(frames.training()).press("f", "end").selected == 41820
