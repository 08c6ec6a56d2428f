"""A process is on a GPU that its job was not given. The rows say `not its GPU` by the same test."""

from collections.abc import Iterator

from gputui.diagnose.scene import Observations
from gputui.model.findings import Finding
from gputui.slurm.allocations import cards_not_given
from gputui.stacks.groups import spans

ADVICE = 'Keep to the job\'s cards. Docker ignores Slurm: pass it --gpus "device=$SLURM_JOB_GPUS" and not --gpus all.'


def find(observed: Observations) -> Iterator[Finding]:
    for host, frames in observed.frames.items():
        for process in frames[-1].processes:
            if cards := tuple(cards_not_given(frames[-1], process)):
                whose = f"its job {process.job} was not given" if process.job else "it has no Slurm job for"
                summary = f"PID {process.pid} computes on GPU {spans(cards)}, which {whose}."
                fact = f"It is {process.user or 'an unknown user'}'s: {(process.command or '')[:200]}"
                yield Finding("outside-allocation", host, cards, (process.pid,), summary, (fact,), ADVICE, None, 105)
