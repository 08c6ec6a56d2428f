"""The job waits for data."""

import math
from dataclasses import dataclass

from gputui.diagnose.process import ObservedProcess
from gputui.diagnose.rule import HostRule
from gputui.diagnose.samples import named
from gputui.model.findings import Finding
from gputui.system import formats
from gputui.system.averages import mean

STARTING_WORKERS = r"^torch/utils/data/dataloader\.py:.*(__init__|_shutdown_workers|_get_iterator)$"
MOST_ADVISED, SPARE_WORKERS = 16, 1.5


@dataclass(frozen=True)
class InputBound(HostRule):
    id = "input-bound"

    saturated_cpu: float = 70  # a worker below this waits too, for storage or the network
    restarting_from: float = 10  # percent of the wait, which goes on for each new worker's first batch

    def judge(self, process: ObservedProcess) -> Finding | None:
        idle = self.idle_for(process, "data")
        if idle is None:
            return None
        waits, helpers = process.host_time.doing("data"), process.threads.helpers
        if waits.share(restarts := waits.through(STARTING_WORKERS)) >= self.restarting_from:
            location = restarts.location
            cause, advice = "Its workers are started anew for each pass over the data.", _keep_workers(process)
        else:
            in_helpers = bool(helpers) and (bool(process.worker_cpus) or not waits.commonest.calls[0].own)
            location = (helpers if in_helpers else waits).location
            cause, advice = _cause(process, named(location), in_helpers), self._advice(process, in_helpers)
        return process.finding(
            self.id,
            f"{process.card.name} waits for data {idle:.0f}% of the time.",
            advice,
            location,
            [cause, _reading(process)],
            gain=process.account.gain_without(process.host_time.share("data")),
            measured=process.account.is_measured,
        )

    def _advice(self, process: ObservedProcess, in_helpers: bool) -> str:
        cpus, count = process.worker_cpus, _workers(process)
        spare = MOST_ADVISED // 2 if process.idle_cores is None else round(process.idle_cores)
        if spare == 0:  # first, since workers that queue for a core also show little CPU
            more = "Ask for more (--cpus-per-task)" if process.latest.job else "Give it more"
            return f"Its cores are full. {more}, or prepare the samples ahead of time."
        if cpus and (mean(cpus) or 0) < self.saturated_cpu:
            return f"The workers wait too. Copy the data to a faster disk, or try {_way_to_load(process, 2 * count)}."
        # Enough to fill the GPU if each is as fast as now, as far as the cores go.
        needed = math.ceil(SPARE_WORKERS * max(count, 1) * 100 / max(process.account.load, 1))
        wanted = count + min(spare, max(min(needed, MOST_ADVISED) - count, count // 2, 2))
        if count:
            return f"Add workers: try {_way_to_load(process, wanted)}. Or make each sample cheaper to prepare."
        if in_helpers and process.framework != "tensorflow":
            return f"One thread is not enough. Load in several processes, as with {_way_to_load(process, wanted)}."
        return f"Load in parallel: try {_way_to_load(process, wanted)}."


def _workers(process: ObservedProcess) -> int:
    told = [loader.workers for loader in process.facts.loaders] if process.facts and process.worker_cpus else []
    return max([*told, len(process.worker_cpus)]) if len(told) == 1 else len(process.worker_cpus)


def _cause(process: ObservedProcess, place: str, in_helpers: bool) -> str:
    cpus = process.worker_cpus
    cores = (
        "" if process.idle_cores is None else f" It leaves {process.idle_cores:.0f} of its {process.cores} cores idle."
    )
    if not cpus:
        return (
            f"{'One thread' if in_helpers else 'The main thread'} loads it, in {place}, with no worker process.{cores}"
        )
    workers = "one worker is" if len(cpus) == 1 else f"{len(cpus)} workers are"
    return f"Its {workers} at {mean(cpus):.0f}% CPU, in {place}.{cores}"


def _reading(process: ObservedProcess) -> str:
    rate = process.conditions.read_rate or 0
    return f"It reads {formats.size(rate)} a second." if rate >= 2**20 and not process.worker_cpus else ""


def _keep_workers(process: ObservedProcess) -> str:
    if process.runs("transformers/trainer.py"):
        return "Keep the workers between epochs: dataloader_persistent_workers=True."
    return "Keep the workers between epochs: make the DataLoader once, with persistent_workers=True."


def _way_to_load(process: ObservedProcess, workers: int) -> str:
    if process.framework == "tensorflow":
        in_python = f"a PyDataset with workers={workers} and use_multiprocessing=True"
        return (
            in_python if process.threads.helpers else "map(num_parallel_calls=tf.data.AUTOTUNE), cache() and prefetch()"
        )
    if process.runs("transformers/trainer.py"):
        return f"dataloader_num_workers={workers}"
    if process.framework != "torch" and not process.runs("torch/utils/data/"):
        return f"a loader with {workers} worker processes that prepare batches ahead"
    return f"a DataLoader with num_workers={workers}"


RULE = InputBound()
