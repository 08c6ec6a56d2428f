"""Memory is held on a GPU that the process does not use."""

from collections.abc import Iterator
from dataclasses import replace

from gputui.diagnose.job import IDLE_BELOW
from gputui.diagnose.scene import Scene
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


def find(scene: Scene) -> Iterator[Finding]:
    for job in scene.jobs:
        held = {use.gpu: use.memory for use in job.process.gpus if use.memory and use.memory >= LEAST_HELD}
        unused = tuple(index for index in held if job.loads.get(index, 100) < IDLE_BELOW)
        if not unused:
            continue
        watched = job.frame.time - job.seen[0][0].time
        quiet = not job.main and watched >= LONG_ENOUGH and (job.cpu or 0) + sum(job.worker_cpus) < QUIET_CPU
        if not job.idle or job.phase == "waits for input" or quiet:
            amount = sum(held[index] for index in unused)
            doing = f"works only on {job.card}" if not job.idle else job.phase or "does nothing"
            summary = f"PID {job.pid} holds {formats.size(amount)} on GPU {', '.join(map(str, unused))}, and {doing}."
            advice = (
                ELSEWHERE
                if not job.idle
                else AT_A_PROMPT
                if job.phase
                else "If it is done, end it. If not, ask `gputui why`."
            )
            # A stray context is worth a mention, but the job's own verdict comes first.
            yield replace(
                job.finding("idle-holder", 10 if job.idle or amount > 2**31 else 0.4, summary, advice), gpus=unused
            )
