"""Captures one window, as a process of its own, so that the session is stopped however gputui ends.

It prints each stage as a line of JSON. A line on its input cancels; the end of its input ends the window early.
"""

import glob
import json
import os
import select
import shutil
import signal
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import asdict

from gputui.model.captures import Capture, Stage
from gputui.nsys.program import DEADLINE, NO_IMPORTER, REPORT_DEADLINE, Nsys, last_words
from gputui.system import files
from gputui.system.errors import Failure

POLL = 0.5
LEAST_ROOM = 16 * 2**20


class Window:
    def __init__(self, nsys: Nsys, session: str, report: str) -> None:
        self._nsys, self._session, self._report = nsys, session, report
        self._cancelled = self._cut_short = False

    def tell(self, stage: Stage, seconds: float | None = None, error: str | None = None) -> None:
        with suppress(OSError):
            os.write(1, json.dumps(asdict(Capture(self._report, stage, time.time(), seconds, error))).encode() + b"\n")

    def _wait(self, seconds: float | None) -> bool:
        """Says whether the job is still there."""
        end = time.monotonic() + (float("inf") if seconds is None else seconds)
        while not self._cut_short and (left := end - time.monotonic()) > 0:
            if select.select([0], [], [], min(left, POLL))[0]:
                self._cut_short, self._cancelled = True, bool(os.read(0, 1))
            elif not self._nsys.session(self._session):
                return False
        return True

    def capture(self, delay: float, seconds: float | None, options: list[str], new_job: bool) -> None:
        self.tell("waiting", delay)
        patience = time.monotonic() + DEADLINE * new_job
        while not (found := self._nsys.session(self._session)) and time.monotonic() < patience and not self._cut_short:
            self._wait(POLL)
        if found is None:
            raise Failure("The job's nsys session has ended, or belongs to another container or another nsys.")
        if found.collecting:
            raise Failure(
                f"A capture of this job is already running. Wait, or end it with `nsys stop --session={found.id}`."
            )
        if not self._wait(delay):
            raise Failure("The job ended before the capture began. Try a shorter delay.")
        if self._cut_short:
            self.tell("cancelled")
            return
        # nsys makes its reports readable by all, and they hold the job's environment.
        with (
            files.writing(self._report),
            tempfile.TemporaryDirectory(prefix=".nsys-", dir=os.path.dirname(self._report)) as draft,
        ):
            self._check_room(draft)
            self._nsys.start(self._session, f"{draft}/report", options)
            self.tell("capturing", seconds)
            said = self._stop(seconds)
            if not self._cancelled:
                self._publish(draft, said)
        self.tell("cancelled" if self._cancelled else "done")

    def _stop(self, seconds: float | None) -> str:
        """Cancelling stops too: not every nsys has a `cancel` that works."""
        try:
            self._wait(seconds)
        finally:
            self.tell("writing")
            try:
                said = self._nsys.stop(self._session)
            except Failure as failure:  # a job that ends stops its capture itself
                said, patience = str(failure), time.monotonic() + REPORT_DEADLINE
                while (
                    (found := self._nsys.session(self._session))
                    and found.state != "Launched"
                    and time.monotonic() < patience
                ):
                    time.sleep(POLL)
        return said

    def _check_room(self, draft: str) -> None:
        for folder in (os.path.dirname(draft), tempfile.gettempdir()):
            if shutil.disk_usage(folder).free < LEAST_ROOM:
                raise Failure(
                    f"The disk of {folder} is full. Free some space, or choose another place with -o or TMPDIR."
                )

    def _publish(self, draft: str, said: str) -> None:
        made = {os.path.splitext(path)[1]: path for path in glob.glob(f"{glob.escape(draft)}/report.*")}
        ending = next((ending for ending in (".nsys-rep", ".qdrep", ".qdstrm") if ending in made), None)
        if ending is None:
            self._check_room(draft)
            raise Failure(f"nsys wrote no report. {last_words(said)}")
        if ending != ".qdstrm":
            with suppress(Failure):  # whoever reads the report meets the same failure, and explains it
                self._nsys.export(made[ending], f"{draft}/export.sqlite")
                made[".sqlite"] = f"{draft}/export.sqlite"
        stem = free_stem(os.path.splitext(self._report)[0])
        for kept in (ending, *made.keys() & {".sqlite"}):
            os.chmod(made[kept], 0o600)
            os.close(files.open_private(stem + kept, os.O_CREAT | os.O_EXCL))
            os.replace(made[kept], stem + kept)
        self._report = stem + ending
        if ending == ".qdstrm":
            raise Failure(NO_IMPORTER.format(path=self._report))


def free_stem(stem: str) -> str:
    """No report is overwritten."""
    names = (f"{stem}-{number}" if number > 1 else stem for number in range(1, 10**6))
    return next(
        name
        for name in names
        if not any(os.path.lexists(name + end) for end in (".nsys-rep", ".qdrep", ".qdstrm", ".sqlite"))
    )


def main() -> None:
    order = json.loads(sys.argv[1])
    for number in (signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(
            number, lambda caught, _: caught == signal.SIGTERM and os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        )
    window = Window(Nsys(order.pop("nsys")), order.pop("session"), order.pop("report"))
    try:
        window.capture(**order)
    except Failure as failure:
        window.tell("failed", error=str(failure))


if __name__ == "__main__":
    main()
