"""The job waits for data."""

from collections.abc import Iterator

from gputui.diagnose.job import Job, named
from gputui.diagnose.scene import Scene
from gputui.model.findings import Finding
from gputui.system.averages import mean

SATURATED = 70  # a worker's CPU below this means that it waits too, for storage or the network
MOST_ADVISED = 8


def find(scene: Scene) -> Iterator[Finding]:
    for job in scene.jobs:
        if job.held_up_by(share := job.time_in("data")):
            waits = bool(job.helpers) and (bool(job.worker_cpus) or not job.doing("data").most_common(1)[0][0][0].own)
            location = (job.helpers if waits else job.doing("data")).location
            where, advice = _cause(job, named(location), waits)
            yield job.finding(
                "input-bound", share, f"{job.card} waits for data {job.idle_for(share)}.", advice, location, [where]
            )


def _cause(job: Job, place: str, in_helpers: bool) -> tuple[str, str]:
    cpus = job.worker_cpus
    spare = None if job.idle_cores is None else round(job.idle_cores)
    cores = "" if spare is None else f" It leaves {spare} of its {job.cores} cores idle."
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
            f"The workers wait too. Copy the data to a faster disk, or try {_way_to_load(job, 2 * len(cpus))}.",
        )
    return where, f"{'Add workers' if cpus else 'Load in parallel'}: try {_way_to_load(job, wanted)}."


def _way_to_load(job: Job, workers: int) -> str:
    if job.runs("keras/", "tensorflow/"):
        in_python = f"a PyDataset with workers={workers} and use_multiprocessing=True"
        return in_python if job.helpers else "map(num_parallel_calls=tf.data.AUTOTUNE), cache() and prefetch()"
    if job.runs("transformers/trainer.py"):
        return f"dataloader_num_workers={workers}"
    return f"a DataLoader with num_workers={workers}"
