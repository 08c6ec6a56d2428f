"""A few ranks are somewhere else than the rest."""

from collections.abc import Iterator

from gputui.diagnose.activities import DEVICE_WAITS
from gputui.diagnose.job import Job, named
from gputui.diagnose.scene import Scene
from gputui.model.findings import Finding
from gputui.model.stacks import Call
from gputui.stacks.groups import who

APART = 35  # points of a rank's time in a place, beyond the median of the other ranks' time there


def _share(job: Job, place: Call) -> float:
    return 100 * sum(count for call, count in job.main.lines.items() if call.place == place.place) / job.main.total()


def _odd_place(job: Job, others: list[Job]) -> Call | None:
    place = job.main.location
    if place is None or _share(job, place) - sorted(_share(other, place) for other in others)[len(others) // 2] < APART:
        return None
    if job.time_in(*DEVICE_WAITS) < 100 - APART:
        held_up = sum(other.time_in(*DEVICE_WAITS) >= APART or other.main.still for other in others)
        return place if 2 * held_up >= len(others) and not job.fed else None
    # Healthy ranks wait for their GPUs on different lines. It is a fault only if none of them moves.
    return (
        place
        if len(others) > 1 and all(each.main.still for each in (job, *others)) and (job.reading("sm_active") or 0) < 30
        else None
    )


def find(scene: Scene) -> Iterator[Finding]:
    for team in scene.teams:
        odd = {job: place for job in team if (place := _odd_place(job, [other for other in team if other is not job]))}
        rest = [job for job in team if job not in odd]
        for job, place in odd.items() if len(rest) >= len(odd) else ():
            name = f"PID {job.pid}" if job.rank is None else f"Rank {job.rank}"
            wait = f"{who(rest)} wait{'s' * (len(rest) == 1)}"
            summary = f"{name} on {job.host} holds up the rest: it is in {named(place)} while {wait}."
            facts = [
                f"It is there {_share(job, place):.0f}% of the time. Others are in {named(rest[0].main.location)}."
            ]
            advice = "See why this rank differs: a branch on its rank, an uneven share of the data, or a slow node."
            yield job.finding("rank-mismatch", 200, summary, advice, place, facts)
