"""The one door to Slurm's commands."""

import os
import re
import shutil
import threading
from collections.abc import Sequence
from functools import cache

from gputui.errors import Failure
from gputui.tools import command

DEADLINE = 25.0
FIELD, RECORD = "\x1f", "\x1e"  # job names may hold anything that people type
KEPT_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT")
CONTROLLER_DOWN = "Slurm's controller does not answer. Try again later; `scontrol ping` shows whether it is up."

_one_at_a_time = threading.Lock()


def installed() -> bool:
    return shutil.which("squeue") is not None


def environment() -> dict[str, str]:
    """Without the variables by which another allocation, or the user's habits, would change a command."""
    prefixes = ("SLURM_", "SRUN_", "SQUEUE_", "SINFO_", "SCONTROL_")
    return {
        name: value for name, value in os.environ.items() if name in KEPT_VARIABLES or not name.startswith(prefixes)
    }


def ask(*arguments: str) -> str:
    if not shutil.which(arguments[0]):
        raise Failure(
            f"Slurm's {arguments[0]} is not on PATH. Run this on a cluster's login node, or `module load slurm`."
        )
    with _one_at_a_time:
        try:
            outcome = command.run(
                arguments, DEADLINE, environment() | {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"}
            )
        except command.TooSlow:
            raise Failure(CONTROLLER_DOWN) from None
    if outcome.status:
        said = (outcome.err.strip() or outcome.out.strip()).rpartition("\n")[2]
        if re.search("Unable to contact|connect failure|timed out", said):
            raise Failure(CONTROLLER_DOWN)
        raise Failure(f"{arguments[0]} failed: {said[:300]}")
    return outcome.out


def split_table(text: str, count: int) -> list[list[str]]:
    rows = (record.removeprefix("\n").split(FIELD, count - 1) for record in text.split(RECORD))
    return [row for row in rows if len(row) == count]


def table(arguments: Sequence[str], fields: Sequence[str]) -> list[list[str]]:
    """A field with a suffix is not cut short."""
    layout = ",".join(f"{field}:{FIELD}" for field in fields)[:-1] + RECORD
    return split_table(ask(*arguments, "--noheader", "--Format", layout), len(fields))


@cache
def version() -> tuple[int, ...]:
    found = re.search(r"(\d+)\.(\d+)", ask("squeue", "--version"))
    return tuple(map(int, found.groups())) if found else (99, 0)
