"""Which processes are the ranks of one job."""

from collections.abc import Callable, Iterable, Iterator

from gputui.diagnose.process import ObservedProcess


def rank_groups(processes: Iterable[ObservedProcess]) -> Iterator[list[ObservedProcess]]:
    # Ranks of one job run one script, whatever launched them.
    sampled = (process for process in processes if process.main)
    for alike in _grouped(sampled, lambda process: (process.script, process.latest.job)):
        yield from (group for group in (*_ranked(alike), *_spawned(alike)) if len(group) > 1)


def _ranked(processes: list[ObservedProcess]) -> Iterator[list[ObservedProcess]]:
    ranked = [process for process in processes if process.rank is not None]
    # Where a rank is there twice, the script runs twice, each time under a launcher of its own.
    candidates = [ranked] if _distinct(ranked) else _grouped(ranked, _launcher)
    for group in filter(_distinct, candidates):
        # Under Lightning the first rank starts the others, and has no rank in its own environment.
        launchers = set(map(_launcher, group))
        first = [process for process in processes if process.rank is None and (process.host, process.pid) in launchers]
        yield first + group


def _spawned(processes: list[ObservedProcess]) -> Iterable[list[ObservedProcess]]:
    """torch.multiprocessing.spawn passes the rank as an argument. It also starts workers that share nothing."""
    spawned = (process for process in processes if process.rank is None and process.runs("multiprocessing/process.py"))
    ranks = (process for process in spawned if any(profile.has_peers for profile in process.profiles))
    return _grouped(ranks, _launcher)


def _launcher(process: ObservedProcess) -> tuple[str, int | None]:
    return process.host, process.latest.parent


def _distinct(group: list[ObservedProcess]) -> bool:
    return len({process.rank for process in group}) == len(group)


def _grouped(
    processes: Iterable[ObservedProcess], key: Callable[[ObservedProcess], object]
) -> Iterable[list[ObservedProcess]]:
    groups: dict[object, list[ObservedProcess]] = {}
    for process in processes:
        groups.setdefault(key(process), []).append(process)
    return groups.values()
