"""The user's jobs and the cluster's nodes."""

import os
import re
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from gputui.model.cluster import Cluster, Job, Node
from gputui.slurm import commands, reasons, spellings
from gputui.system.errors import Failure

JOBS_EVERY, NODES_EVERY = 30.0, 60.0
MOST_QOS_ASKED = 3
MOST_GPUS_ON_A_NODE = 256
JOB_FIELDS = (
    *("JobID", "JobArrayID", "State", "Partition", "QOS", "NumNodes", "NumTasks", "NodeList", "tres-alloc"),
    *("tres-per-node", "tres-per-job", "tres-per-task", "TimeLimit", "StartTime", "Reason", "Name"),
)
NODE_FIELDS = (
    "NodeList",
    "Partition",
    "StateLong",
    "Gres",
    "GresUsed",
    "Available",
    "CPUsState",
    "Memory",
    "AllocMem",
    "Reason",
)


def _leading_number(text: str) -> int | None:
    found = re.match("[0-9]{1,9}", text)
    return int(found[0]) if found else None


def parse_job(row: Sequence[str]) -> Job:
    (
        raw_id,
        shown_id,
        state,
        partition,
        qos,
        nodes,
        tasks,
        node_list,
        allotted,
        *requests,
        limit,
        start,
        reason,
        name,
    ) = row
    per_node, per_job, per_task = map(spellings.gpu_count, requests)
    node_count, starts, lasts = _leading_number(nodes), spellings.moment(start), spellings.seconds(limit)
    # The allotment names GPUs only where the site accounts for them.
    gpus = (
        spellings.gpu_count(allotted)
        or per_job
        or per_node * (node_count or 1)
        or per_task * (_leading_number(tasks) or 1)
    )
    try:
        names = tuple(spellings.hosts(node_list))
    except ValueError:
        names = ()
    held = None if reason in spellings.NOTHING else reason
    return Job(
        id=shown_id or raw_id,
        raw_id=raw_id,
        name=name,
        state=state,
        partition=partition,
        qos="" if qos in spellings.NOTHING else qos,
        nodes=names,
        node_list=node_list,
        node_count=node_count,
        gpus=gpus,
        starts=starts,
        ends=starts + lasts if starts and lasts and state == "RUNNING" else None,
        reason=held,
        explanation=held and reasons.in_plain_words(held),
    )


def parse_nodes(rows: Sequence[Sequence[str]]) -> tuple[Node, ...]:
    """sinfo repeats a node for each of its partitions."""
    nodes: dict[str, Node] = {}
    for name, partition, state, gres, used, availability, cpus, memory, allocated_memory, reason in rows:
        if name not in nodes:
            gpus = spellings.gpus_by_model(gres)
            nodes[name] = Node(
                name,
                *spellings.node_state(state),
                partitions=(),
                gpus=gpus,
                gpus_used=_gpus_taken(gpus, used),
                reason=None if reason == "none" else reason,
                full=_is_full(state, cpus, memory, allocated_memory),
            )
        node, partition = nodes[name], partition.removesuffix("*")
        if availability.startswith(("down", "drain", "inact")):
            node = replace(node, closed_partitions=(*node.closed_partitions, partition))
        nodes[name] = replace(node, partitions=(*node.partitions, partition))
    return tuple(nodes.values())


def _gpus_taken(gpus: dict[str, int], used: str) -> dict[str, int]:
    """By model. One shard in use keeps a whole GPU from a job that asks for one."""
    taken = spellings.gpus_by_model(used)
    if len(gpus) == 1:  # some releases name the model in only one of the two lists
        taken = dict.fromkeys(gpus, sum(taken.values()))
    for entry in spellings.parse_gres(used):
        for position in spellings.shared_gpus(entry)[:MOST_GPUS_ON_A_NODE]:
            likeliest = entry.model if entry.model and entry.model in gpus else _model_at(gpus, position)
            left = [model for model in (likeliest, *gpus) if taken.get(model, 0) < gpus.get(model, 0)]
            if left:
                taken[left[0]] = taken.get(left[0], 0) + 1
    return taken


def _model_at(gpus: dict[str, int], position: int) -> str:
    for model, count in gpus.items():
        if position < count:
            return model
        position -= count
    return ""


def _is_full(state: str, cpus: str, memory: str, allocated_memory: str) -> bool:
    """A job needs a CPU and some memory beside its GPU. `cpus` is allocated/idle/other/total."""
    if state.lower().startswith("allocated") or re.match("[1-9][0-9]*/0/", cpus):
        return True
    return 0 < (_leading_number(memory) or 0) <= (_leading_number(allocated_memory) or 0)


class Queue:
    def __init__(self) -> None:
        self._cluster = Cluster(0)
        self._lock = threading.Lock()
        self._jobs_due = self._nodes_due = 0.0

    def read(self) -> Cluster:
        with self._lock:
            now = time.monotonic()
            if now >= self._jobs_due:
                self._jobs_due = now + JOBS_EVERY
                try:
                    jobs, nodes = self._jobs(), self._cluster.nodes
                    if now >= self._nodes_due:
                        nodes = parse_nodes(commands.table(("sinfo", "--all", "--Node"), NODE_FIELDS))
                        self._nodes_due = now + NODES_EVERY
                    self._cluster = Cluster(time.time(), jobs, nodes)
                except Failure as failure:
                    self._cluster = replace(self._cluster, error=str(failure))
            if self._cluster.error and not self._cluster.time:
                raise Failure(self._cluster.error)
            return self._cluster

    def _jobs(self) -> tuple[Job, ...]:
        jobs = [parse_job(row) for row in commands.table(("squeue", "--me", "--all"), JOB_FIELDS)]
        for qos in list({job.qos for job in jobs if job.qos and (job.reason or "").startswith("QOS")})[:MOST_QOS_ASKED]:
            with suppress(Failure):  # without accounting there are no limits to show
                record = commands.ask("scontrol", "--oneliner", "show", "assoc_mgr", "flags=qos", f"qos={qos}")
                jobs = [_with_limit(job, record) if job.qos == qos else job for job in jobs]
        return tuple(sorted(jobs, key=lambda job: (job.state != "RUNNING", _leading_number(job.id) or 0, job.id)))


def _with_limit(job: Job, record: str) -> Job:
    limit = reasons.qos_limit(job.reason or "", record, os.getuid())
    return replace(job, explanation=f"{job.explanation}: {job.qos} allows {limit}") if limit else job
