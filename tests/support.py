"""Helpers for tests that run real programs."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from gputui.nsys import program
from gputui.system.errors import Failure

GPUTUI = [sys.executable, "-m", "gputui"]
RUN = [*GPUTUI, "run", "--"]
NOBODY = 65534


def lacking(what):
    (pytest.fail if os.environ.get("GPUTUI_TESTS_REQUIRE_ALL") else pytest.skip)(f"needs {what}")


def need(*programs):
    for name in programs:
        if not shutil.which(name):
            lacking(name)


def first_in_line(pid):
    """On a crowded machine `why` would rightly blame the neighbours. Only root can put a job ahead of them."""
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, pid, -20)
        Path(f"/proc/{pid}/autogroup").write_text("-20")
    return pid


def use_nsys(config_folder):
    """Names the real nsys in the settings, since the tests' environment has no CUDA_HOME."""
    try:
        path = program.find(None)
    except Failure:
        lacking("nsys")
    (config_folder / "config.toml").write_text(f'nsys = "{path}"')
    return program.Nsys(path)


def need_root():
    if os.geteuid():
        lacking("root")


def other_pythons():
    """Interpreters of other versions, for jobs to run under."""
    return [path for path in os.environ.get("GPUTUI_TEST_PYTHONS", "").split(":") if path]


def as_user(uid=NOBODY):
    """A command prefix. The user may read any file, since the interpreter may be in root's home, and no more."""
    need_root()
    need("setpriv")
    keep = "+dac_read_search"
    return [
        "setpriv",
        f"--reuid={uid}",
        f"--regid={uid}",
        "--clear-groups",
        "--securebits=+no_setuid_fixup",
        f"--inh-caps={keep}",
        f"--ambient-caps={keep}",
    ]


def in_container(script):
    """A command prefix that runs a shell script in a new PID namespace. The script gets the command as "$@"."""
    prefix = ["unshare", *["--map-root-user"] * bool(os.geteuid()), "--pid", "--fork", "--mount-proc", "--kill-child"]
    need("unshare")
    if subprocess.run([*prefix, "true"], capture_output=True).returncode:
        lacking("PID namespaces")
    return [*prefix, "sh", "-c", script, "sh"]


def answer(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def host(result):
    (only,) = answer(result)["hosts"]
    return only
