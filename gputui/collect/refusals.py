"""Why py-spy could not read a process, and the cure."""

import os
import re

from gputui.collect import procfs, targets
from gputui.errors import Failure
from gputui.requests import Target

CAP_SYS_PTRACE = 19
RUN_CURE = "Start the job as `gputui run -- python …` next time"
CONTAINER_CURE = "`--cap-add SYS_PTRACE` for Docker, or SYS_PTRACE under securityContext.capabilities for Kubernetes"


def yama_scope() -> int:
    return int(procfs.read("/proc/sys/kernel/yama/ptrace_scope") or 0)


def may_trace_anything() -> bool:
    return bool(int(procfs.status_field("self", "CapEff") or "0", 16) >> CAP_SYS_PTRACE & 1)


def yama_refusal(scope: int, contained: bool) -> str:
    if scope == 1:
        other = f"or start the container with {CONTAINER_CURE}" if contained else "or have an administrator set it to 0"
        return f"Yama (kernel.yama.ptrace_scope=1) lets only a process's ancestors attach to it. {RUN_CURE}, {other}."
    cure = "run `sysctl kernel.yama.ptrace_scope=1`" if scope == 2 else "set it to 1 in /etc/sysctl.d and reboot"
    return f"Yama (kernel.yama.ptrace_scope={scope}) forbids attaching. An administrator must {cure}."


def permission_refusal(pid: int, own: bool, scope: int, contained: bool) -> str:
    if not own:
        cure = f"Run gputui as that user{f', or start the container with {CONTAINER_CURE}' if contained else ''}."
        return f"Permission refused: process {pid} is another user's. {cure}"
    if scope:
        return f"Permission refused: {yama_refusal(scope, contained)}"
    if contained:
        return f"Permission refused: this container forbids attaching. Start it with {CONTAINER_CURE}."
    return (
        f"Permission refused: process {pid} is protected, as by a container, a setuid start or a security module. "
        "Run gputui inside its container, or ask an administrator."
    )


def explain(target: Target, said: str) -> Failure:
    pid = target.pid
    try:
        targets.verify(target)
    except Failure as gone:
        return gone
    stat = procfs.stat(pid)
    if stat is None or stat.state in "ZX":
        return Failure(f"Process {pid} has exited.")
    if re.search("(?i)permission|not permitted", said):
        scope = yama_scope()
        scope = 0 if scope < 3 and may_trace_anything() else scope
        own = procfs.uid(pid) == os.getuid()
        return Failure(permission_refusal(pid, own, scope, not procfs.in_first_pid_namespace()))
    if not procfs.runs_python(pid):
        return Failure(f"Process {pid} ({stat.name}) is not a Python process. If it is a launcher, pick its child.")
    if re.search("(?i)unsupported|version|free.?thread|interpreter", said):
        return Failure(
            f"py-spy does not support the Python of process {pid}: it may be new, free-threaded, or still starting. "
            f"Try `pip install --upgrade py-spy`, or a regular CPython build. py-spy said: {said}"
        )
    return Failure(f"py-spy could not read process {pid}; try again. It said: {said}")
