"""Checkpoints or logging hold up the steps."""

import re
from dataclasses import dataclass

from gputui.diagnose.activities import library_name
from gputui.diagnose.process import ObservedProcess
from gputui.diagnose.rule import HostRule
from gputui.diagnose.samples import Stack, named
from gputui.model.findings import Finding
from gputui.model.stacks import Call
from gputui.system import formats

SAVES = re.compile(r"/(callbacks|loggers|integrations)/|trainer\.py:.*_save_checkpoint$")
ADVICE = "Save and log less often, to a local disk, or from a background thread."
FRAMEWORKS_ADVICE = {
    "transformers/trainer.py": "Raise the Trainer's save_steps or logging_steps, or use a local output_dir.",
    "(pytorch_)?lightning/": "Raise ModelCheckpoint's every_n_train_steps or log_every_n_steps, or use a local disk.",
}


@dataclass(frozen=True)
class IoBound(HostRule):
    id = "io-bound"

    def judge(self, process: ObservedProcess) -> Finding | None:
        idle = self.idle_for(process, "io")
        if idle is None:
            return None
        location, rate = process.host_time.doing("io").location, process.conditions.write_rate or 0
        advice = next((text for library, text in FRAMEWORKS_ADVICE.items() if process.runs(library)), ADVICE)
        written = f", {formats.size(rate)} a second" if rate >= 2**20 else ""
        return process.finding(
            self.id,
            f"{process.card.name} waits for checkpoints or logging {idle:.0f}% of the time.",
            f"{advice} If this was a rare save, ask again.",
            location,
            [f"The main thread writes in {named(_writer(process.host_time.doing('io').commonest))}{written}."],
            gain=process.account.gain_without(process.host_time.share("io")),
            measured=process.account.is_measured,
        )


def _writer(stack: Stack) -> Call:
    """Under a library's trainer, the user's line only starts it. The callback that saves says more."""
    return next((call for call in reversed(stack.calls) if SAVES.search(library_name(call))), stack.location)


RULE = IoBound()
