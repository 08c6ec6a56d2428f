"""The commands that start an agent on another node, and what their failures mean."""

import re
import shlex
import sys
from collections.abc import Sequence
from typing import NamedTuple

from gputui.environment import own_command
from gputui.slurm import commands
from gputui.slurm.placement import Placement

SSH_OPTIONS = (
    *("BatchMode=yes", "ConnectTimeout=10", "ServerAliveInterval=15", "ServerAliveCountMax=3", "LogLevel=ERROR"),
    *("RemoteCommand=none", "ClearAllForwardings=yes", "ControlMaster=no"),
)
SRUN_OPTIONS = (
    *("--nodes=1", "--ntasks=1", "--mem=0", "--cpu-bind=none", "--mpi=none", "--immediate=15"),
    *("--job-name=gputui", "--export=ALL", "--chdir=/", "--quiet"),
)
OVERLAP_SHARES_GPUS, EXTERNAL_LAUNCHER = (22, 5), (23, 11)
MISSING = "gputui is not installed there. Install it, or use a Python on a shared file system."

# The first match counts. A final one will not mend by trying again.
CAUSES = (
    (r"pending execution", "The job has not started yet.", False),
    (r"has expired|Invalid job id|already completing|CANCELLED AT|Job step aborted", "The job has ended.", True),
    (r"Access/permission denied", "The job is another user's.", True),
    (r"Unable to contact slurm", commands.CONTROLLER_DOWN, False),
    (r"pam_slurm_adopt", "ssh is allowed only to nodes where you have a job.", False),
    (r"Host key verification", "ssh does not know this node's key. Connect once with plain ssh to accept it.", False),
    (r"Permission denied \(|Too many auth", "ssh wants a password, which gputui never asks for. Set up a key.", False),
    (r"(?i)not found|No such file|No module named", MISSING, False),
)


class Route(NamedTuple):
    command: Sequence[str]
    environment: dict[str, str] | None = None
    only_if_missing: bool = False  # another place to look for gputui, and no other way in


def explain(program: str, said: str) -> tuple[str, bool]:
    last = said.strip().rpartition("\n")[2][:200].strip()
    known = ((text, final) for pattern, text, final in CAUSES if re.search(pattern, said))
    return next(known, (last if last.startswith(program) else f"{program}: {last or 'the connection ended'}", False))


def by_ssh(node: str, agent: Sequence[str]) -> list[Route]:
    ssh = ["ssh", "-T", "-x", "-a", *(word for option in SSH_OPTIONS for word in ("-o", option)), "--", node]
    starts = (own_command("gputui", *agent), ["gputui", *agent])
    return [Route([*ssh, "exec " + shlex.join(start)], None, bool(at)) for at, start in enumerate(starts)]


def through(prefix: Sequence[str], agent: Sequence[str]) -> list[Route]:
    starts = (["gputui"], [sys.executable, "-m", "gputui"], ["python3", "-m", "gputui"])
    return [Route([*prefix, *start, *agent], None, bool(at)) for at, start in enumerate(starts)]


def into_job(job: Placement, node: str, agent: Sequence[str], version: tuple[int, ...]) -> list[Route]:
    """Before 22.05 a step with GPUs would compete with the job's own, so only ssh is safe."""
    if version < OVERLAP_SHARES_GPUS:
        return by_ssh(node, agent)
    leader, plus, component = job.id.partition("+")
    where = [f"--jobid={leader}", f"--het-group={component}"] if plus else [f"--jobid={job.raw_id}"]
    where += [f"--nodelist={node}", *SRUN_OPTIONS]
    others = ",".join(other for other in job.shares if other != node)
    # A step inherits the job's request and not its allocation, so the count must be given.
    shared = [
        "--overlap",
        *[f"--exclude={others}"] * bool(others),
        *[f"--gres=gpu:{job.shares[node].gpus}"] * bool(job.shares[node].gpus),
    ]
    ways = [shared, *[["--external-launcher"]] * (version >= EXTERNAL_LAUNCHER)]
    sruns = [Route(["srun", *where, *way, *own_command("gputui", *agent)], commands.environment()) for way in ways]
    return [*sruns, *by_ssh(node, agent)]
