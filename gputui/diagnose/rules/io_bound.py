"""Checkpoints or logging hold up the steps."""

from collections.abc import Iterator

from gputui.diagnose.job import named
from gputui.diagnose.scene import Scene
from gputui.findings import Finding

ADVICE = "Save and log less often, to a local disk, or from a background thread. If this was a rare save, ask again."


def find(scene: Scene) -> Iterator[Finding]:
    for job in scene.jobs:
        if job.held_up_by(share := job.time_in("io")):
            location = job.doing("io").location
            summary = f"{job.card} waits for checkpoints or logging {share:.0f}% of the time."
            yield job.finding(
                "io-bound", share, summary, ADVICE, location, [f"The main thread writes in {named(location)}."]
            )
