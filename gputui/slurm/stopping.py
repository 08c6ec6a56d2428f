"""Why Slurm is stopping a job."""

from gputui.slurm import commands
from gputui.system.errors import Failure

BY_STATE = {
    "TIMEOUT": ("time-limit", "Slurm stops job {} at its time limit"),
    "CANCELLED": ("cancel", "Job {} was cancelled"),
    "PREEMPTED": ("cancel", "Slurm preempts job {}"),
    "NODE_FAIL": ("cancel", "Slurm stops job {}, since a node has failed"),
    # It hides the state until the job's processes are gone.
    "COMPLETING": ("cancel", "Slurm stops job {} before its time limit: it was cancelled, preempted or requeued"),
}


def why_stopped(job: str) -> tuple[str, str] | None:
    """An event's kind and text. None if Slurm lets the job run, or does not say."""
    try:
        rows = commands.table(("squeue", "--states=all", "--jobs", job), ("JobID", "State", "Reason"), own_cluster=True)
    except Failure:
        return None
    for raw_id, state, reason in rows:
        known = BY_STATE.get("TIMEOUT" if reason == "TimeLimit" else state)
        if raw_id == job and known:
            return known[0], known[1].format(job)
    return None
