"""Memory is held on a GPU that the process does not use."""

from collections.abc import Iterator
from dataclasses import replace

from gputui.diagnose.process import IDLE_BELOW, ObservedProcess
from gputui.diagnose.scene import Observations
from gputui.model.findings import Finding
from gputui.system import formats

WORD = "idle"
LEAST_HELD = 256 * 2**20  # less than a CUDA context
QUIET_CPU = 5  # a job that is starting, compiling or validating is above it
LONG_ENOUGH = 20.0  # seconds, where there is no stack to tell a pause by
ELSEWHERE = "Hide the other cards with CUDA_VISIBLE_DEVICES. For TensorFlow, also set TF_FORCE_GPU_ALLOW_GROWTH=true."
AT_A_PROMPT = (
    "Restart the kernel, or free the tensors and call torch.cuda.empty_cache(), so that others can use the card."
)


def find(observed: Observations) -> Iterator[Finding]:
    for process in observed.processes:
        held = {use.gpu: use.memory for use in process.latest.gpus if use.memory and use.memory >= LEAST_HELD}
        unused = tuple(index for index in held if process.loads.get(index, 100) < IDLE_BELOW)
        if not unused:
            continue
        watched = process.frame.time - process.seen[0][0].time
        quiet = (
            not process.main and watched >= LONG_ENOUGH and (process.cpu or 0) + sum(process.worker_cpus) < QUIET_CPU
        )
        if not process.idle or process.phase == "waits for input" or quiet:
            amount = sum(held[index] for index in unused)
            doing = f"works only on {process.card}" if not process.idle else process.phase or "does nothing"
            summary = (
                f"PID {process.pid} holds {formats.size(amount)} on GPU {', '.join(map(str, unused))}, and {doing}."
            )
            # A stray context is mentioned, but the job's own verdict comes first.
            yield replace(
                process.finding(
                    "idle-holder", 10 if process.idle or amount > 2**31 else 0.4, summary, _advice(process)
                ),
                gpus=unused,
            )


def _advice(process: ObservedProcess) -> str:
    if not process.idle:
        return ELSEWHERE
    return AT_A_PROMPT if process.phase else "If it is done, end it. If not, ask `gputui why`."
