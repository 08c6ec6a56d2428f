"""Turns py-spy's names for threads into the ids that /proc has for them here."""

import os
import sys
from collections.abc import Collection

from gputui.host import procfs
from gputui.stacks.pyspy import RawThread

# Where a pthread_t keeps the kernel's id: glibc on x86-64 and elsewhere, then musl on the same two.
ID_OFFSETS = (720, 208, 48, 32)
ID_SIZE = 4


def kernel_ids(pid: int, threads: Collection[RawThread]) -> dict[RawThread, int | None]:
    """py-spy gives the ids of the process's own PID namespace, and before Python 3.11 only a pthread_t."""
    outer_of = _outer_ids(pid)
    handles = {thread.handle for thread in threads if thread.id is None and thread.handle}
    inner_of = _ids_in_memory(pid, handles, outer_of.keys()) if handles else {}
    return {thread: outer_of.get(thread.id or inner_of.get(thread.handle or 0, 0)) for thread in threads}


def _outer_ids(pid: int) -> dict[int, int]:
    ids = procfs.thread_ids(pid)
    if len((procfs.status_field(pid, "NSpid") or "").split()) < 2:
        return {thread_id: thread_id for thread_id in ids}
    return {int(procfs.inner_pid(thread_id)): thread_id for thread_id in ids}


def _ids_in_memory(pid: int, handles: set[int], known: Collection[int]) -> dict[int, int]:
    """The C library's layout is the one that names the most of the process's threads."""
    try:
        memory = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
    except OSError:
        return {}
    try:
        layouts = [{handle: _read_id(memory, handle + offset) for handle in handles} for offset in ID_OFFSETS]
    finally:
        os.close(memory)
    return max(layouts, key=lambda ids: sum(found in known for found in set(ids.values())))


def _read_id(memory: int, address: int) -> int:
    try:
        return int.from_bytes(os.pread(memory, ID_SIZE, address), sys.byteorder)
    except (OSError, OverflowError):  # the thread has ended
        return 0
