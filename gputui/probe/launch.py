"""Puts the hook into the environment of a job that is about to start."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

HOOK_FOLDER = str(Path(__file__).resolve().parent.parent / "hook")
CONTAINER_PREFIXES = ("APPTAINER", "SINGULARITY")


def _prepended(entry: str, entries: str, separator: str) -> str:
    return entries if entry in entries.split(separator) else separator.join(filter(None, (entry, entries)))


def with_hook(given: Mapping[str, str]) -> dict[str, str]:
    environment = dict(given)
    environment["PYTHONPATH"] = _prepended(HOOK_FOLDER, given.get("PYTHONPATH", ""), ":")
    # Apptainer warns unless its two spellings of a variable agree.
    binds = next(filter(None, (given.get(f"{prefix}_BIND") for prefix in CONTAINER_PREFIXES)), "")
    for prefix in CONTAINER_PREFIXES:
        environment[f"{prefix}_BIND"] = _prepended(f"{HOOK_FOLDER}:{HOOK_FOLDER}:ro", binds, ",")
        if (name := f"{prefix}ENV_PYTHONPATH") in given:
            environment[name] = _prepended(HOOK_FOLDER, given[name], ":")
    return environment


def misses_the_hook(command: Sequence[str]) -> bool:
    """Whether it starts a container that gets none of the environment."""
    program = os.path.basename(command[0])
    if any(HOOK_FOLDER in word for word in command):
        return False
    if program in ("singularity", "apptainer"):
        return not {"-e", "--cleanenv", "-C", "--containall", "--compat"}.isdisjoint(command)
    return program in ("docker", "podman") and "run" in command
