"""The host keeps waiting for single results."""

from collections.abc import Iterator

from gputui.diagnose.job import named
from gputui.diagnose.scene import Scene
from gputui.model.findings import Finding

ADVICE = "Keep the values on the GPU, as a tensor, and fetch them once in many steps."
# A loop of tiny operations spends about as long launching each as fetching its result.
LAUNCHES_COUNT_FROM = 30


def find(scene: Scene) -> Iterator[Finding]:
    for job in scene.jobs:
        waits, location = job.time_in("sync"), job.doing("sync").location
        # Waiting while the GPU works is what a healthy job does.
        share = waits - (job.load or 0)
        if job.held_up_by(share) and not job.shared:
            summary = f"{job.card} sits idle while Python fetches results from it one by one."
            fact = f"The main thread spends {waits:.0f}% of its time fetching, most of it in {named(location)}."
            weight = share + (job.time_in("launch") if share >= LAUNCHES_COUNT_FROM else 0)
            yield job.finding("sync-bound", weight, summary, ADVICE, location, [fact])
