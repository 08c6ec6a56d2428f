"""Checkpoints or logging hold up the steps."""

from collections.abc import Iterator

from gputui.diagnose.process import named
from gputui.diagnose.scene import Observations
from gputui.model.findings import Finding

ADVICE = "Save and log less often, to a local disk, or from a background thread."
TRAINER_ADVICE = "Raise the Trainer's save_steps or logging_steps, or put its output_dir on a local disk."


def find(observed: Observations) -> Iterator[Finding]:
    for process in observed.processes:
        if process.held_up_by(share := process.time_in("io")):
            location = process.doing("io").location
            summary = f"{process.card} waits for checkpoints or logging {process.idle_for(share)}."
            advice = TRAINER_ADVICE if process.runs("transformers/trainer.py") else ADVICE
            fact = f"The main thread writes in {named(location)}."
            yield process.finding(
                "io-bound", share, summary, f"{advice} If this was a rare save, ask again.", location, [fact]
            )
