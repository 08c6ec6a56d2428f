"""GPU-Util is high and almost nothing computes."""

from collections.abc import Iterator

from gputui.diagnose.process import named
from gputui.diagnose.scene import Observations
from gputui.diagnose.stalls import is_empty
from gputui.model.findings import Finding

WORD, ABOUT_THE_CARD = "empty", True
MOSTLY = 0.7  # of the readings: the first may be from before it began
ADVICE = (
    "Look for a collective that a rank never joined (`gputui dump --all`), or a kernel that spins or runs in one block."
)


def find(observed: Observations) -> Iterator[Finding]:
    for process in observed.processes:
        if process.fed and sum(map(is_empty, process.readings)) >= MOSTLY * len(process.readings):
            judged = (
                "almost nothing computes"
                if process.reading("sm_active") is not None
                else "by its power it does almost nothing"
            )
            moves = "does not move from" if process.main.still else "is mostly in"
            facts = [f"The main thread {moves} {named(process.main.location)}."] if process.main else []
            yield process.finding(
                "busy-but-empty", 100, f"{process.card} reads busy, but {judged}.", ADVICE, process.main.location, facts
            )
