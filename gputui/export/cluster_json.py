"""The user's jobs and the cluster's free GPUs as JSON."""

from typing import Any

from gputui.model.cluster import Cluster
from gputui.views.cluster import Pool, pools


def _partition_json(name: str, found: list[Pool]) -> dict[str, Any]:
    return {
        "name": name,
        "gpus_total": sum(pool.total for pool in found),
        "gpus_free": sum(pool.free for pool in found),
        "models": [{"model": pool.model or None, "gpus_total": pool.total, "gpus_free": pool.free} for pool in found],
    }


def cluster_json(cluster: Cluster) -> dict[str, Any]:
    job_keys = ("id", "name", "state", "nodes", "gpus", "reason", "explanation", "partition", "qos", "starts", "ends")
    every_pool = pools(cluster)
    partitions = [
        _partition_json(name, [p for p in every_pool if p.partition == name]) for name in cluster.partitions()
    ]
    nodes = [
        {"name": node.name, "state": node.state, "reason": node.reason, "partitions": node.partitions}
        | {"gpus_total": sum(node.gpus.values()), "gpus_free": sum(map(node.free, node.gpus))}
        for node in cluster.nodes
    ]
    jobs = [{key: getattr(job, key) for key in job_keys} for job in cluster.jobs]
    return {"version": 1, "jobs": jobs, "partitions": partitions, "nodes": nodes}
