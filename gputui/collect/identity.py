"""Who a process is: owner, command, rank and Slurm job. These reads can hang on a process stuck in the kernel."""

import pwd
import re
from typing import NamedTuple

from gputui.collect import procfs
from gputui.masking import mask_command

# Under `srun torchrun`, RANK is the true one.
RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID", "LOCAL_RANK")
JOB_IN_CGROUP = re.compile(rb"/(?:slurm[^/\n]*/uid_\d+|[^/\n]*slurmstepd\.scope)/job_(\d+)")
STEP_WITHOUT_JOB_ID = re.compile(rb"(?m)^0::(/[\w./-]*slurmstepd\.scope/s[0-9A-Z]{13}/step_\w+)")


class Identity(NamedTuple):
    uid: int | None = None
    command: str | None = None
    rank: int | None = None
    job: str | None = None
    hooked: bool = False
    armed: bool = False


def identify(pid: int) -> Identity:
    environment = procfs.environment(pid) or {}
    return Identity(
        uid=procfs.uid(pid),
        command=mask_command(procfs.arguments(pid)) or None,
        rank=rank(environment),
        job=job_of(pid, environment),
        armed="NSYS_PROFILING_SESSION_ID" in environment,
        hooked="/hook" in environment.get("PYTHONPATH", ""),
    )


def job_of(pid: int, environment: dict[str, str] | None = None) -> str | None:
    """The cgroup is readable for everyone's processes, but not every site puts jobs in one."""
    if job := job_in_cgroups(procfs.read(f"/proc/{pid}/cgroup") or b""):
        return job
    if environment is None:
        environment = procfs.environment(pid) or {}
    return environment.get("SLURM_JOB_ID", "")[:20] or None


def job_in_cgroups(listing: bytes, root: str = "/sys/fs/cgroup") -> str | None:
    if found := JOB_IN_CGROUP.search(listing):
        return found[1].decode()
    if found := STEP_WITHOUT_JOB_ID.search(listing):  # from Slurm 26.05; its step daemon's title has the id
        for pid in (procfs.read(f"{root}{found[1].decode()}/slurm/cgroup.procs") or b"").split():
            if title := re.match(r"slurmstepd: \[(\d+)\.", " ".join(procfs.arguments(int(pid)))):
                return title[1]
    return None


def rank(environment: dict[str, str]) -> int | None:
    for name in RANK_VARIABLES:
        # A batch script is task 0 of its own, and what it starts without srun inherits that: no rank at all.
        if name == "SLURM_PROCID" and "SLURM_STEP_ID" not in environment and "LOCAL_RANK" in environment:
            continue
        if re.fullmatch(r"[0-9]{1,9}", value := environment.get(name, "").strip()):
            return int(value)
    return None


def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)
