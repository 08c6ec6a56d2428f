import math
from dataclasses import replace

import pytest

from gputui.gpu import cuda_order
from gputui.model.history import CAPACITY, History
from gputui.model.requests import ProcessDetails
from tests.made_up import frames
from tests.standin import uuid

CARDS = [frames.gpu(index) for index in range(4)]
UTIL = ("util", 0, None)


@pytest.mark.parametrize(
    ("visible", "cards"),
    [
        (None, [0, 1, 2, 3]),
        ("", []),
        ("-1", []),
        ("2, 0", [2, 0]),
        ("1,9,2", [1]),
        ("1,1", []),
        (uuid(3)[:12], [3]),
        ("GPU-", []),
    ],
)
def test_cuda_visible_devices(visible, cards):
    assert [unit.gpu.index for unit in cuda_order.visible_units(CARDS, visible)] == cards


@pytest.mark.parametrize(
    ("cards", "variables", "reason"),
    [
        (CARDS, None, "not readable"),
        (CARDS, {"CUDA_VISIBLE_DEVICES": "0"}, "changed"),
        ([replace(CARDS[0], name="T4"), *CARDS[1:]], {}, "PCI_BUS_ID"),
    ],
)
def test_ordinals_are_not_guessed(cards, variables, reason):
    assert reason in cuda_order.ordinals(cards, frames.process(1, 2), ProcessDetails(cuda_variables=variables))


def at(second, **changes):
    return frames.frame([frames.gpu(0, util=second % 100, **changes)], time=frames.NOW + second)


def test_missed_ticks_and_stale_numbers_are_gaps():
    history = History(1.0)
    for frame in (at(1), at(4), at(5, stale_since=frames.NOW)):
        history.add(frame)
    assert [None if math.isnan(value) else value for value in history.window(UTIL, 5, 5)] == [1, None, None, 4, None]


def test_history_is_bounded():
    history = History(1.0)
    for second in range(3 * CAPACITY):
        history.add(at(second))
    kept = [value for value in history.window(UTIL, history.end, 3 * CAPACITY) if not math.isnan(value)]
    assert CAPACITY <= len(kept) <= 1.1 * CAPACITY and kept[-1] == 99
