"""Judging many ranks. Each is a copy of one of two real ranks, with its stacks and what the probe measured."""

import time
from dataclasses import replace

from gputui.diagnose.engine import diagnose
from gputui.diagnose.evidence import Evidence
from gputui.model.frame import Frame
from scripts.benchmarks.harness import medians, show
from tests.diagnose.samples import SAMPLES, load

RANKS_A_NODE = 8
SLOW_RANK = 1


def run(_seconds: float) -> None:
    for job in ("heavy_rank", "hung_ranks"):
        pair = load(SAMPLES / f"evidence/{job}.jsonl.gz")
        few, many = (multiplied(pair, ranks) for ranks in (128, 1024))
        short, long = medians(lambda few=few: seconds_for(few), lambda many=many: seconds_for(many), rounds=5)
        first = diagnose(many).findings[0]
        show(f"1,024 ranks, {first.id}", long, "s", "1 s; 8x", ("128 ranks", short))


def seconds_for(evidence: Evidence) -> float:
    start = time.perf_counter()
    diagnose(evidence)
    return time.perf_counter() - start


def multiplied(pair: Evidence, ranks: int) -> Evidence:
    pids = {profile.rank: profile.pid for profile in pair.profiles}
    evidence = Evidence()
    for first in range(0, ranks, RANKS_A_NODE):
        host = f"node{first // RANKS_A_NODE}"
        originals = {rank: pids[int(rank == SLOW_RANK)] for rank in range(first, first + RANKS_A_NODE)}
        evidence.frames += [node_frame(frame, host, originals) for frame in pair.frames]
        for rank, pid in originals.items():
            place = {"host": host, "pid": pid_of(rank)}
            evidence.profiles += [replace(each, **place, rank=rank) for each in pair.profiles if each.pid == pid]
            evidence.measured += [replace(each, **place) for each in pair.measured if each.pid == pid]
    return evidence


def node_frame(frame: Frame, host: str, originals: dict[int, int]) -> Frame:
    by_pid = {process.pid: process for process in frame.processes}
    gpus = tuple(replace(frame.gpus[0], index=index) for index in range(RANKS_A_NODE))
    processes = []
    for rank, pid in originals.items():
        use = replace(by_pid[pid].gpus[0], gpu=rank % RANKS_A_NODE, share=frame.gpus[0].util)
        processes.append(replace(by_pid[pid], pid=pid_of(rank), rank=rank, gpus=(use,)))
    return replace(frame, host=host, gpus=gpus, processes=tuple(processes))


def pid_of(rank: int) -> int:
    return 10_000 + rank
