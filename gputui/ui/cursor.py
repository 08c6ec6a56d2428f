"""The rows of cards and processes as one list, and the selection in it."""

from typing import NamedTuple

from gputui.gpu.cuda_order import Unit
from gputui.model.frame import Frame, Process
from gputui.model.process_rows import Listing, ProcessRow, process_rows
from gputui.views.gpus import units_of

HOLD_ORDER_FOR = 3.0  # seconds after a move, so that rows do not jump from under the selection


class Subject(NamedTuple):
    """What is selected: a card, a process, or a process on a card."""

    host: str
    gpu: int | None = None
    mig: int | None = None
    process: Process | None = None

    @property
    def key(self) -> object:
        return self.host, self.gpu, self.mig, self.process and self.process.identity

    def unit(self, frame: Frame) -> Unit | None:
        gpu = frame.gpu(self.gpu)
        return Unit(gpu, next((mig for mig in gpu.mig or () if mig.index == self.mig), None)) if gpu else None


class Cursor:
    def __init__(self, listing: Listing) -> None:
        self.listing = listing
        self.units: list[Unit] = []
        self.rows: list[ProcessRow] = []
        self.position: int | None = None  # among the units, and then the rows
        self._frame: Frame | None = None
        self._moved_at: float | None = None
        self._left_at = 0

    @property
    def host(self) -> str | None:
        return self._frame.host if self._frame else None

    @property
    def subject(self) -> Subject | None:
        if self._frame is None or self.position is None:
            return None
        if self.position < len(self.units):
            gpu, mig = self.units[self.position]
            return Subject(self._frame.host, gpu.index, mig.index if mig else None)
        process, use, _ = self.rows[self.position - len(self.units)]
        return Subject(self._frame.host, use.gpu if use else None, use.mig if use else None, process)

    def update(self, frame: Frame, now: float, reorder: bool = False) -> None:
        """Keeps the selection on its process. If that is gone, nothing is selected: a key must not hit a neighbour."""
        before = self.subject
        holding = not reorder and self._moved_at is not None and now - self._moved_at < HOLD_ORDER_FOR
        held = {row.key: place for place, row in enumerate(self.rows)} if holding else None
        self._frame, self.units, self.rows = frame, units_of(frame), process_rows(frame, self.listing, held)
        self._left_at = self._left_at if self.position is None else self.position
        self.position = self._find(before) if before else None
        awaits_a_job = self._moved_at is None and not (before and before.process and frame.owns(before.process))
        if awaits_a_job or (self.position is None and (reorder or self._moved_at is None)):
            self.position = self._default(frame)

    def _find(self, subject: Subject) -> int | None:
        if subject.process is None:
            places = [(gpu.index, mig.index if mig else None) for gpu, mig in self.units]
            return places.index(place) if (place := (subject.gpu, subject.mig)) in places else None
        same = [at for at, row in enumerate(self.rows) if row.process.identity == subject.process.identity]
        exact = [at for at in same if self.rows[at].key[2:] == (subject.gpu, subject.mig)]
        return len(self.units) + (exact or same)[0] if same else None

    def _default(self, frame: Frame) -> int | None:
        own = next((at for at, row in enumerate(self.rows) if frame.owns(row.process)), None)
        if own is None and not (self.listing.filter and self.rows):
            return 0 if self.units or self.rows else None
        return len(self.units) + (own or 0)

    def move(self, step: int, now: float) -> None:
        self.select(self._left_at - (step < 0) if self.position is None else self.position + step, now)

    def select(self, position: int, now: float) -> None:
        count = len(self.units) + len(self.rows)
        self.position = min(max(position, 0), count - 1) if count else None
        self._moved_at = now

    def pin(self) -> None:
        """From here on the selection is the user's, and is never moved for them."""
        self._moved_at = -HOLD_ORDER_FOR if self._moved_at is None else self._moved_at
