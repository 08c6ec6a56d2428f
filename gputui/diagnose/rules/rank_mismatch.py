"""A few ranks are somewhere else than the rest."""

from collections.abc import Iterator

from gputui.diagnose.activities import Activity
from gputui.diagnose.job import Job, named
from gputui.diagnose.scene import Scene
from gputui.findings import Finding
from gputui.stacks import Call
from gputui.state.groups import spans

APART = 35  # points of a rank's time in a place, beyond the median of the other ranks' time there
WAITS: tuple[Activity, ...] = ("collective", "sync", "launch")  # in which a rank may be waiting for the others


def _share(job: Job, place: Call) -> float:
    return 100 * sum(count for call, count in job.main.lines.items() if call.place == place.place) / job.main.total()


def _odd_place(job: Job, others: list[Job]) -> Call | None:
    place = job.main.location
    if place is None or _share(job, place) - sorted(_share(other, place) for other in others)[len(others) // 2] < APART:
        return None
    if job.time_in(*WAITS) < 100 - APART:
        held_up = sum(other.time_in(*WAITS) >= APART or other.main.still for other in others)
        return place if 2 * held_up >= len(others) and not job.fed else None
    # Healthy ranks wait for their GPUs on different lines. It is a fault only if none of them moves.
    return (
        place
        if len(others) > 1 and all(each.main.still for each in (job, *others)) and (job.reading("sm_active") or 0) < 30
        else None
    )


def find(scene: Scene) -> Iterator[Finding]:
    teams: dict[object, list[Job]] = {}
    for job in scene.jobs:
        if job.rank is not None and job.main:
            # Ranks of one job run one script, whatever launched them.
            teams.setdefault(next(iter(job.main))[-1].path, []).append(job)
    for team in teams.values():
        if len({job.rank for job in team}) != len(team) or len(team) < 2:
            continue
        odd = {job: place for job in team if (place := _odd_place(job, [other for other in team if other is not job]))}
        rest = [job for job in team if job not in odd]
        for job, place in odd.items() if len(rest) >= len(odd) else ():
            ranks = f"rank{'s' * (len(rest) > 1)} {spans(other.rank or 0 for other in rest)}"
            summary = f"Rank {job.rank} on {job.host} holds up the rest: it is in {named(place)} while {ranks} wait."
            facts = [
                f"It is there {_share(job, place):.0f}% of the time. Others are in {named(rest[0].main.location)}."
            ]
            advice = "See why this rank differs: a branch on its rank, an uneven share of the data, or a slow node."
            yield job.finding("rank-mismatch", 200, summary, advice, place, facts)
