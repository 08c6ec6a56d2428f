"""GPU-Util is high and almost nothing computes."""

from collections.abc import Iterator

from gputui.diagnose.job import named
from gputui.diagnose.scene import Scene
from gputui.diagnose.stalls import is_empty
from gputui.model.findings import Finding

WORD, ABOUT_THE_CARD = "empty", True
MOSTLY = 0.7  # of the readings: the first may be from before it began
ADVICE = (
    "Look for a collective that a rank never joined (`gputui dump --all`), or a kernel that spins or runs in one block."
)


def find(scene: Scene) -> Iterator[Finding]:
    for job in scene.jobs:
        if job.fed and sum(map(is_empty, job.readings)) >= MOSTLY * len(job.readings):
            judged = (
                "almost nothing computes"
                if job.reading("sm_active") is not None
                else "by its power it does almost nothing"
            )
            moves = "does not move from" if job.main.still else "is mostly in"
            facts = [f"The main thread {moves} {named(job.main.location)}."] if job.main else []
            yield job.finding(
                "busy-but-empty", 100, f"{job.card} reads busy, but {judged}.", ADVICE, job.main.location, facts
            )
