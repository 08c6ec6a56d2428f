"""Which processes are the ranks of one job."""

from collections.abc import Callable, Iterable, Iterator

from gputui.diagnose.job import Job


def teams(jobs: Iterable[Job]) -> Iterator[list[Job]]:
    # Ranks of one job run one script, whatever launched them.
    for alike in _grouped((job for job in jobs if job.main), lambda job: (job.script, job.process.job)):
        yield from (team for team in (*_ranked(alike), *_spawned(alike)) if len(team) > 1)


def _ranked(jobs: list[Job]) -> Iterator[list[Job]]:
    ranked = [job for job in jobs if job.rank is not None]
    # Where a rank is there twice, the script runs twice, each time under a launcher of its own.
    for team in [ranked] if _distinct(ranked) else filter(_distinct, _grouped(ranked, _launcher)):
        # Under Lightning the first rank starts the others, and has no rank in its own environment.
        launchers = set(map(_launcher, team))
        yield [job for job in jobs if job.rank is None and (job.host, job.pid) in launchers] + team


def _spawned(jobs: list[Job]) -> Iterable[list[Job]]:
    """torch.multiprocessing.spawn passes the rank as an argument. It also starts workers that share nothing."""
    spawned = (job for job in jobs if job.rank is None and job.runs("multiprocessing/process.py"))
    return _grouped((job for job in spawned if any(profile.has_peers for profile in job.profiles)), _launcher)


def _launcher(job: Job) -> tuple[str, int | None]:
    return job.host, job.process.parent


def _distinct(team: list[Job]) -> bool:
    return len({job.rank for job in team}) == len(team)


def _grouped(jobs: Iterable[Job], key: Callable[[Job], object]) -> Iterable[list[Job]]:
    groups: dict[object, list[Job]] = {}
    for job in jobs:
        groups.setdefault(key(job), []).append(job)
    return groups.values()
