"""What one process's failure means: its kind, whether it only follows another's, and how to say it."""

import re
import signal

from gputui.model.endings import Cause, Death, Raised
from gputui.model.stacks import Call
from gputui.stacks import groups
from gputui.system import formats

LONGEST_TEXT = 200
CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGABRT)
STOPS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)

_HOST_MEMORY = re.compile(
    r"\A[\w.]*(?<!OutOf)MemoryError\b|DefaultCPUAllocator: (can't allocate|not enough)|Errno 12\]"
)
_GPU_MEMORY = re.compile(
    r"\A[\w.]*(OutOfMemoryError|ResourceExhaustedError)|CUDA (error: )?out of memory|RESOURCE_EXHAUSTED: Out of memory"
    r"|CU(BLAS|DNN)_STATUS_ALLOC_FAILED|(cudaErrorMemoryAllocation|CUDA_ERROR_OUT_OF_MEMORY)"
)
# A launcher's word on its child, or a rank's on a peer that has gone.
_ABOUT_ANOTHER = re.compile(
    r"\A[\w.]*(ChildFailedError|ProcessRaisedException|ProcessExitedException|CalledProcessError|SignalException"
    r"|BrokenProcessPool|DistNetworkError|DistStoreError|Rendezvous\w+)\b"
    r"|Connection (closed|reset) by peer|remote process exited|ncclRemoteError|NCCL communicator was aborted"
    r"|collective operation timeout|gloo/transport.*(Timed out|Broken pipe|Read error)|DataLoader worker \(pid"
)


def follows_another(death: Death) -> bool:
    if death.raised:
        return bool(_ABOUT_ANOTHER.search(death.raised[0].text))
    return death.signal in STOPS


def cause_of(death: Death) -> Cause:
    for raised in death.raised:
        if _HOST_MEMORY.search(raised.text):
            return "host-out-of-memory"
        # Ray has an OutOfMemoryError too, which is about the host.
        if _GPU_MEMORY.search(raised.text):
            return "host-out-of-memory" if raised.type.startswith("ray.") else "gpu-out-of-memory"
        if raised.type == "KeyboardInterrupt" or raised.type.endswith(".SignalException"):
            return "signal"
        if raised.calls and raised.calls[0].own:  # what it came from was caught, and this is the job's own doing
            break
    if death.raised:
        return "exception"
    return "signal" if death.signal else "status"


def location_of(raised: tuple[Raised, ...]) -> Call | None:
    """The job's own line, in the first exception that has one."""
    calls = [call for each in raised if (call := groups.users_call(each.calls))]
    return next((call for call in calls if call.own), calls[0] if calls else None)


def first_line(raised: Raised) -> str:
    line = raised.text.partition("\n")[0]
    return line if len(line) <= LONGEST_TEXT else line[: LONGEST_TEXT - 1] + "…"


def what_happened(death: Death) -> str:
    """To follow the process's name, with no full stop."""
    cause = cause_of(death)
    if cause == "gpu-out-of-memory":
        return "ran out of GPU memory"
    if cause == "host-out-of-memory":
        return "ran out of host memory"
    if death.raised:
        return "was interrupted" if cause == "signal" else f"died of {first_line(death.raised[0]).removesuffix('.')}"
    if death.signal in CRASHES:
        return f"crashed in native code ({formats.signal_name(death.signal)})"
    if death.signal:
        return f"was killed by {formats.signal_name(death.signal)}"
    return f"exited with status {death.status}"
