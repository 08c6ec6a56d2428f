"""How the user's jobs ended, from Slurm's word and the job's last output."""

import os
import re
import time
from collections.abc import Sequence
from dataclasses import replace

from gputui.model.cluster import ENDED, Job
from gputui.slurm import commands, output, spellings

LOOKS_BACK = 86400
ACCOUNTED = (
    *("JobIDRaw", "JobID", "State", "ExitCode", "Partition", "NodeList"),
    *("AllocTRES", "Start", "End", "WorkDir", "JobName"),
)
LONGEST_CAUSE = 300
# The most telling first. A launcher's own exception comes last in the output, and tells the least.
_CAUSES = (
    re.compile(
        r"(?:\[rank\d+\]: )?(?![\w.]*(?:ChildFailedError|CalledProcessError))[\w.]*(?:Error|Exception)\b: ?\S.*"
    ),
    re.compile(r".*(?:oom.kill|Segmentation fault|: (?:command )?not found|No such file|Permission denied|Killed).*"),
    re.compile(r"(?!srun: ).*\b(?:[Ee]rror|ERROR)\b.*"),
)


def status_and_signal(wait_status: str) -> tuple[int | None, int | None]:
    """squeue gives the status as `wait` does."""
    if not re.fullmatch("[0-9]{1,5}", wait_status):
        return None, None
    number = int(wait_status)
    return (None, number & 0x7F) if number & 0x7F else (number >> 8, None)


def with_cause(job: Job) -> Job:
    """It reads the job's output, which can hang."""
    if job.state != "FAILED":
        return replace(job, cause=ENDED.get(job.state) or None)
    lines = [
        re.sub(r"\A\S*/slurm_script: ", "", line).strip() for line in output.last_lines(job.errors or job.output or "")
    ]
    told = (line for pattern in _CAUSES for line in reversed(lines) if pattern.fullmatch(line))
    return replace(job, cause=next(told, "")[:LONGEST_CAUSE] or None)


def parse_accounted(row: Sequence[str]) -> Job:
    raw_id, shown_id, state, code, partition, node_list, allotted, start, end, folder, name = row
    status, signal = (
        int(part) if part.isascii() and part.isdecimal() else None for part in code[:9].partition(":")[::2]
    )
    default = os.path.join(folder, f"slurm-{shown_id}.out")  # accounting before 24.05 does not know the file
    return Job(
        id=shown_id,
        raw_id=raw_id,
        name=name,
        state=state.partition(" ")[0],
        partition=partition,
        node_list="" if node_list == "None assigned" else node_list,
        gpus=spellings.gpu_count(allotted) or None,
        starts=spellings.moment(start),
        ends=spellings.moment(end),
        status=None if signal else status,
        signal=signal or None,
        output=default if folder else None,
    )


def accounted() -> list[Job]:
    """Of the last day. This asks the accounting database alone. Raises Failure where there is none."""
    since = time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(time.time() - LOOKS_BACK))
    options = ("--allocations", "--noheader", "--parsable2", f"--delimiter={commands.FIELD}", f"--starttime={since}")
    text = commands.ask("sacct", *options, f"--uid={os.getuid()}", f"--format={','.join(ACCOUNTED)}")
    rows = (line.split(commands.FIELD, len(ACCOUNTED) - 1) for line in text.split("\n"))
    jobs = (parse_accounted(row) for row in rows if len(row) == len(ACCOUNTED))
    return [job for job in jobs if job.state in ENDED]
