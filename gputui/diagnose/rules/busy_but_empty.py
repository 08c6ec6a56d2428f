"""GPU-Util is high and almost nothing computes."""

from dataclasses import dataclass

from gputui.diagnose.process import ObservedProcess
from gputui.diagnose.rule import Rule
from gputui.diagnose.samples import named
from gputui.diagnose.stalls import is_empty
from gputui.model.findings import Finding

ADVICE = (
    "Look for a collective that a rank never joined (`gputui dump --all`), or a kernel that spins or has one block."
)


@dataclass(frozen=True)
class BusyButEmpty(Rule):
    id = "busy-but-empty"
    word, word_is_the_cards = "empty", True

    mostly: float = 0.7  # of the readings: the first may be from before it began

    def judge(self, process: ObservedProcess) -> Finding | None:
        readings, main = process.card.readings, process.main
        if not process.fed or not readings or sum(map(is_empty, readings)) < self.mostly * len(readings):
            return None
        measured = process.card.reading("sm_active") is not None
        judged = "almost nothing computes" if measured else "by its power it does almost nothing"
        fact = f"The main thread {'does not move from' if main.still else 'is mostly in'} {named(main.location)}."
        summary = f"{process.card.name} reads busy, but {judged}."
        return process.finding(self.id, summary, ADVICE, main.location, [fact] if main else [], measured=measured)


RULE = BusyButEmpty()
