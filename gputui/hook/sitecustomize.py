"""Runs at the start of every Python process under `gputui run`.

It lets the user's own py-spy attach, and reports torch's memory once the job has started CUDA itself.
It must run on Python 3.8 with the standard library alone, and no failure here may reach the job.
"""

from __future__ import annotations

import _thread
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PR_SET_PTRACER, ANY_TRACER = 0x59616D61, -1
REPORT_NAME = "gputui-torch"
REPORT_SIZE = 4096
REPORT_EVERY = 1.0


def allow_attaching() -> None:
    import ctypes

    prctl = ctypes.CDLL(None).prctl
    prctl.argtypes = [ctypes.c_int] + [ctypes.c_long] * 4
    prctl(PR_SET_PTRACER, ANY_TRACER, 0, 0, 0)
    os.register_at_fork(after_in_child=lambda: prctl(PR_SET_PTRACER, ANY_TRACER, 0, 0, 0))


class Reporter:
    """Writes to a file that has no name, which only the owner can open (through /proc) and which ends with the job."""

    def __init__(self, cuda: Any) -> None:
        import atexit
        import json

        self._cuda, self._encode = cuda, json.dumps
        self._pid = os.getpid()
        self._turn = _thread.allocate_lock()
        if hasattr(os, "memfd_create"):
            self._descriptor = os.memfd_create(REPORT_NAME)
        else:
            import tempfile

            self._descriptor, path = tempfile.mkstemp(prefix=REPORT_NAME)
            os.unlink(path)
        self._file = os.fstat(self._descriptor)
        atexit.register(self._stop)
        _thread.start_new_thread(self._report, ())

    def _stop(self) -> None:
        """Keeps the lock, so that the thread is never inside torch while Python shuts down."""
        if os.getpid() == self._pid:
            self._turn.acquire(timeout=2)

    def _report(self) -> None:
        try:
            while True:
                time.sleep(REPORT_EVERY)
                with self._turn:
                    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
                    report = {"pid": self._pid, "time": time.time(), "visible": visible, "devices": self._devices()}
                    # The job may have closed the descriptor, and its number may now be a file of the job's.
                    if not os.path.samestat(os.fstat(self._descriptor), self._file):
                        return
                    os.pwrite(self._descriptor, self._encode(report).encode().ljust(REPORT_SIZE), 0)
        except BaseException:
            return

    def _devices(self) -> list[Any]:
        devices = []
        for ordinal in range(self._cuda.device_count()):
            stats = self._cuda.memory_stats_as_nested_dict(ordinal)
            allocated, reserved = stats["allocated_bytes"]["all"], stats["reserved_bytes"]["all"]
            if reserved["peak"]:
                uuid = str(getattr(self._cuda.get_device_properties(ordinal), "uuid", ""))
                devices.append([ordinal, uuid, allocated["current"], reserved["current"], allocated["peak"]])
        return devices


class TorchWatch:
    """Finds no module. It only notices torch being imported, and asks to be called when CUDA starts."""

    _asked = False

    def find_spec(self, *_arguments: object) -> None:
        cuda = None if self._asked else sys.modules.get("torch.cuda")
        if cuda is not None and "memory_stats" in vars(cuda):
            self._asked = True
            quietly(lambda: cuda._lazy_call(lambda: quietly(lambda: Reporter(cuda))))


def quietly(step: Any) -> None:
    try:  # noqa: SIM105 (contextlib would be one more import in every process)
        step()
    except Exception:
        pass


def run_hidden_sitecustomize() -> None:
    """The environment's own, which this file shadows. Its errors are its own, and Python reports them as usual."""
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


if __name__ == "sitecustomize":
    quietly(allow_attaching)
    sys.meta_path.insert(0, TorchWatch())
    run_hidden_sitecustomize()
