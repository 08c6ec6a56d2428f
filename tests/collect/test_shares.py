from types import SimpleNamespace

from gputui.collect.shares import Shares


def test_a_share_that_lags_behind_a_change_is_read_once_more_and_then_reused():
    answers = [{7: 27}, {7: 60}, {7: 1}]
    shares = Shares(SimpleNamespace(attempt=lambda *_: answers.pop(0)))
    assert [shares.read({7}, 100)[7] for _ in range(4)] == [27, 60, 60, 60]
