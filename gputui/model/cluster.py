"""A Slurm cluster, as one user sees it."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Job:
    id: str  # as people write it: 52_1 in an array, 18+1 in a heterogeneous job
    raw_id: str
    name: str
    state: str
    partition: str = ""
    qos: str = ""
    nodes: tuple[str, ...] = ()
    node_list: str = ""
    node_count: int | None = None
    gpus: int | None = None
    starts: float | None = None  # or started
    ends: float | None = None
    reason: str | None = None
    explanation: str | None = None


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    state: str
    usable: bool
    partitions: tuple[str, ...]
    gpus: dict[str, int]  # by model
    gpus_used: dict[str, int]
    reason: str | None = None
    full: bool = False  # it has no CPU or no memory left
    closed_partitions: tuple[str, ...] = ()  # those of its partitions that start no new job

    def free(self, model: str, partition: str | None = None) -> int:
        """How many a job could get now, in that partition or else in any."""
        partitions = self.partitions if partition is None else (partition,)
        if not self.usable or self.full or all(name in self.closed_partitions for name in partitions):
            return 0
        return max(self.gpus.get(model, 0) - self.gpus_used.get(model, 0), 0)


@dataclass(frozen=True, slots=True)
class Cluster:
    time: float
    jobs: tuple[Job, ...] = ()
    nodes: tuple[Node, ...] = ()
    error: str | None = None  # why these figures are old

    def partitions(self) -> dict[str, list[Node]]:
        found: dict[str, list[Node]] = {}
        for node in self.nodes:
            for partition in node.partitions:
                found.setdefault(partition, []).append(node)
        return found
