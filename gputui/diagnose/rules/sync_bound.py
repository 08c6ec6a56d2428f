"""The host keeps waiting for single results."""

from collections.abc import Iterator

from gputui.diagnose.process import named
from gputui.diagnose.scene import Observations
from gputui.model.findings import Finding

ADVICE = "Keep the values on the GPU, as a tensor, and fetch them once in many steps."
# A loop of tiny operations spends about as long launching each as fetching its result.
LAUNCHES_COUNT_FROM = 30


def find(observed: Observations) -> Iterator[Finding]:
    for process in observed.processes:
        waits, location = process.time_in("sync"), process.doing("sync").location
        # Waiting while the GPU works is what a healthy job does.
        share = waits - (process.load or 0)
        if process.held_up_by(share) and not process.shared:
            summary = f"{process.card} sits idle while Python fetches results from it one by one."
            fact = f"The main thread spends {waits:.0f}% of its time fetching, most of it in {named(location)}."
            weight = share + (process.time_in("launch") if share >= LAUNCHES_COUNT_FROM else 0)
            yield process.finding("sync-bound", weight, summary, ADVICE, location, [fact])
