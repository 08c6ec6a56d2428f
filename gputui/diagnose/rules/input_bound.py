"""The job waits for data."""

from collections.abc import Iterator

from gputui.diagnose.process import ObservedProcess, named
from gputui.diagnose.scene import Observations
from gputui.model.findings import Finding
from gputui.system.averages import mean

SATURATED = 70  # a worker's CPU below this means that it waits too, for storage or the network
MOST_ADVISED = 8


def find(observed: Observations) -> Iterator[Finding]:
    for process in observed.processes:
        if process.held_up_by(share := process.time_in("data")):
            waits = _waits_for_helpers(process)
            location = (process.helpers if waits else process.doing("data")).location
            where, advice = _cause(process, named(location), waits)
            yield process.finding(
                "input-bound",
                share,
                f"{process.card} waits for data {process.idle_for(share)}.",
                advice,
                location,
                [where],
            )


def _waits_for_helpers(process: ObservedProcess) -> bool:
    if not process.helpers:
        return False
    commonest_stack, _ = process.doing("data").most_common(1)[0]
    return bool(process.worker_cpus) or not commonest_stack[0].own


def _cause(process: ObservedProcess, place: str, in_helpers: bool) -> tuple[str, str]:
    cpus = process.worker_cpus
    spare = None if process.idle_cores is None else round(process.idle_cores)
    cores = "" if spare is None else f" It leaves {spare} of its {process.cores} cores idle."
    wanted = len(cpus) + min(MOST_ADVISED if spare is None else spare, max(MOST_ADVISED - len(cpus), len(cpus)))
    if not cpus:
        who = "One thread" if in_helpers else "The main thread"
        where = f"{who} loads it, in {place}, with no worker process.{cores}"
    else:
        workers = "one worker is" if len(cpus) == 1 else f"{len(cpus)} workers are"
        where = f"Its {workers} at {mean(cpus):.0f}% CPU, in {place}.{cores}"
    if spare == 0:  # first, since workers that queue for a core also show little CPU
        return where, "Its cores are full. Ask for more (--cpus-per-task), or prepare the samples ahead of time."
    if cpus and (mean(cpus) or 0) < SATURATED:
        return (
            where,
            f"The workers wait too. Copy the data to a faster disk, or try {_way_to_load(process, 2 * len(cpus))}.",
        )
    return where, f"{'Add workers' if cpus else 'Load in parallel'}: try {_way_to_load(process, wanted)}."


def _way_to_load(process: ObservedProcess, workers: int) -> str:
    if process.runs("keras/", "tensorflow/"):
        in_python = f"a PyDataset with workers={workers} and use_multiprocessing=True"
        return in_python if process.helpers else "map(num_parallel_calls=tf.data.AUTOTUNE), cache() and prefetch()"
    if process.runs("transformers/trainer.py"):
        return f"dataloader_num_workers={workers}"
    return f"a DataLoader with num_workers={workers}"
