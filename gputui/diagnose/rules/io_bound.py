"""Checkpoints or logging hold up the steps."""

from collections.abc import Iterator

from gputui.diagnose.job import named
from gputui.diagnose.scene import Scene
from gputui.model.findings import Finding

ADVICE = "Save and log less often, to a local disk, or from a background thread."
TRAINER_ADVICE = "Raise the Trainer's save_steps or logging_steps, or put its output_dir on a local disk."


def find(scene: Scene) -> Iterator[Finding]:
    for job in scene.jobs:
        if job.held_up_by(share := job.time_in("io")):
            location = job.doing("io").location
            summary = f"{job.card} waits for checkpoints or logging {job.idle_for(share)}."
            advice = TRAINER_ADVICE if job.runs("transformers/trainer.py") else ADVICE
            fact = f"The main thread writes in {named(location)}."
            yield job.finding(
                "io-bound", share, summary, f"{advice} If this was a rare save, ask again.", location, [fact]
            )
