from types import SimpleNamespace

from gputui.gpu.utilization import Utilization


def ticks(monkeypatch, fifths, uneven_at=None, sm_active=lambda second: None):
    """What is given at each second, and how often the buffer was read for that."""
    clock, reads = SimpleNamespace(now=0), []
    monkeypatch.setattr("gputui.gpu.utilization.time", SimpleNamespace(time=lambda: clock.now))

    def buffer(*_):
        reads.append(clock.now)
        return [(at / 5, value) for at, value in enumerate(fifths[: 5 * clock.now], 1)]

    utilization, given = Utilization(SimpleNamespace(samples=buffer)), []
    for clock.now in range(1, len(fifths) // 5 + 1):
        if clock.now == uneven_at:
            utilization.mark_uneven()
        given.append(utilization.over_the_tick(fifths[5 * clock.now - 1], sm_active(clock.now)))
    return given, len(reads)


def test_steps_that_keep_time_with_the_ticks_are_averaged(monkeypatch):
    assert ticks(monkeypatch, [100, 90, 0, 0, 0] * 4) == ([0, 38, 38, 38], 3)


def test_a_steady_load_is_the_drivers_figure_and_costs_one_read(monkeypatch):
    assert ticks(monkeypatch, [97, 100, 99, 100, 98] * 6) == ([98] * 6, 1)


def test_a_job_that_starts_unseen_is_found_once_its_share_or_sm_activity_disagrees(monkeypatch):
    fifths = [0] * 15 + [100, 90, 0, 0, 0] * 3
    assert ticks(monkeypatch, fifths, uneven_at=5)[0] == [0, 0, 0, 0, 38, 38]
    assert ticks(monkeypatch, fifths, sm_active=lambda second: 31 * (second > 3))[0] == [0, 0, 0, 38, 38, 38]
