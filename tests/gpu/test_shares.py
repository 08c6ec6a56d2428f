from types import SimpleNamespace

from gputui.gpu.shares import Shares


def test_a_share_that_lags_behind_a_change_is_read_once_more_and_then_reused(monkeypatch):
    answers = [{7: 27}, {7: 60}, {7: 1}]
    shares = Shares(SimpleNamespace(attempt=lambda *_: answers.pop(0)), lambda: None)
    times = iter([0, 0.1, 1, 2, 3, 9])
    monkeypatch.setattr("gputui.gpu.shares.time", SimpleNamespace(monotonic=lambda: next(times)))
    assert [shares.read({7}, 100)[7] for _ in range(6)] == [27, 27, 27, 60, 60, 60]
