"""A few ranks are somewhere else than the rest."""

from collections.abc import Iterator

from gputui.diagnose.activities import DEVICE_WAITS
from gputui.diagnose.process import ObservedProcess, named
from gputui.diagnose.scene import Observations
from gputui.model.findings import Finding
from gputui.model.stacks import Call
from gputui.stacks.groups import who

APART = 35  # points of a rank's time in a place, beyond the median of the other ranks' time there


def _share(process: ObservedProcess, place: Call) -> float:
    return (
        100
        * sum(count for call, count in process.main.lines.items() if call.place == place.place)
        / process.main.total()
    )


def _odd_place(process: ObservedProcess, others: list[ObservedProcess]) -> Call | None:
    place = process.main.location
    if (
        place is None
        or _share(process, place) - sorted(_share(other, place) for other in others)[len(others) // 2] < APART
    ):
        return None
    if process.time_in(*DEVICE_WAITS) < 100 - APART:
        held_up = sum(other.time_in(*DEVICE_WAITS) >= APART or other.main.still for other in others)
        return place if 2 * held_up >= len(others) and not process.fed else None
    # Healthy ranks wait for their GPUs on different lines. It is a fault only if none of them moves.
    none_moves = len(others) > 1 and all(each.main.still for each in (process, *others))
    return place if none_moves and (process.reading("sm_active") or 0) < 30 else None


def find(observed: Observations) -> Iterator[Finding]:
    for group in observed.rank_groups:
        odd = {
            process: place
            for process in group
            if (place := _odd_place(process, [other for other in group if other is not process]))
        }
        rest = [process for process in group if process not in odd]
        if len(rest) < len(odd):
            continue
        for process, place in odd.items():
            name = f"PID {process.pid}" if process.rank is None else f"Rank {process.rank}"
            wait = f"{who(rest)} waits" if len(rest) == 1 else f"{who(rest)} wait"
            summary = f"{name} on {process.host} holds up the rest: it is in {named(place)} while {wait}."
            facts = [
                f"It is there {_share(process, place):.0f}% of the time. Others are in {named(rest[0].main.location)}."
            ]
            advice = "See why this rank differs: a branch on its rank, an uneven share of the data, or a slow node."
            yield process.finding("rank-mismatch", 200, summary, advice, place, facts)
