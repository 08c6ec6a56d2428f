"""Two made-up runs, answered by the real code."""

import math
from dataclasses import replace

from gputui.model.series import NewPoints
from gputui.scalars import views
from gputui.scalars.store import Store
from tests.made_up.frames import NOW

STORE = Store()
for run, floor in (("baseline", 0.9), ("warmup[/x]", 0.3)):
    steps = tuple(range(0, 2000, 5))
    times = tuple(NOW + step / 20 - 1 - floor for step in steps)
    for tag, curve in {
        "train/loss": lambda step, floor=floor: floor + 400 / (step + 60) + 0.2 * math.sin(step),
        "train/lr": lambda step: 3e-4 * min(step / 200, 1),
        "grad_norm": lambda step: "nan" if step == 1500 else 1 + 30 * (step == 700),
    }.items():
        STORE.add_recorded(NewPoints(run, tag, steps, times, tuple(map(curve, steps))))


def answer(request):
    return replace(views.look(STORE, request.folder, request.view), time=NOW + 100)
