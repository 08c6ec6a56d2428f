"""Made-up stacks and profiles."""

from gputui.model.stacks import Call, Dump, Dumps, Local, Profile, Stack, Thread, ThreadSamples
from tests.made_up.frames import NOW


def own(function, file, line, source, **more):
    return Call(function, file, line, f"/home/me/{file}", True, source, **more)


def library(function, file, line=10):
    return Call(function, file, line, f"/env/site-packages/{file}")


MAIN = own("<module>", "train.py", 120, "main()")
LOADING = (
    own("__getitem__", "data.py", 23, "image = decode(path)  # [/x]", locals=(Local("path", "'PRIVATE'"),)),
    *(library(name, "torch/utils/data/dataloader.py") for name in ("fetch", "_next_data", "_wrapped", "__next__")),
    own("main", "train.py", 80, "for batch in loader:"),
    MAIN,
)
REDUCING = (library("all_reduce", "torch/distributed/c10d.py"), own("main", "train.py", 88, "all_reduce(loss)"), MAIN)
WAITING = (library("wait", "threading.py"), library("run", "threading.py"))
ONE = Dumps(
    "node17",
    NOW,
    (Dump("node17", 41820, 0, None, (Thread("MainThread", LOADING, True, True), *[Thread("Thread-1", WAITING)] * 3)),),
)
HUNG = Dumps(
    "node17",
    NOW,
    (
        *(Dump("node17", 41820 + n, n, None, (Thread("", LOADING if n == 5 else REDUCING),)) for n in range(8)),
        *(Dump("node17", 41900 + n, None, 41820 + n, (Thread("", WAITING),)) for n in range(8)),
        Dump("node17", 41999, error="Process 41999 has exited."),
    ),
)


def profile(counts, cpu=100.0, time=NOW, pid=41820):
    calls = list(dict.fromkeys(call for stack in counts for call in stack))
    stacks = tuple(Stack(tuple(map(calls.index, stack)), count) for stack, count in counts.items())
    return Profile(
        "node17", time, pid, 1.0, tuple(calls), (ThreadSamples(pid, "MainThread", True, False, cpu, stacks),), cpu, 90.0
    )


PROFILE = profile({LOADING: 75, REDUCING: 25})
