"""Adds up the kernels that torch's profiler saw, and finds the lines that launched them."""

from bisect import bisect_right
from collections import Counter, defaultdict
from typing import Any

from gputui.model.probe import Kernel
from gputui.probe import marks
from gputui.probe.source_text import SourceText

MOST_KERNELS = 60
LONGEST_NAME = 4000


def summarize(answer: dict[str, Any], text: SourceText) -> tuple[Kernel, ...]:
    places = marks.read_places(answer)
    made = marks.read_marks(answer["stretches"][0])
    times = [mark.entered for mark in made]
    calls: Counter[int] = Counter()
    by_line: defaultdict[int, defaultdict[marks.Place, float]] = defaultdict(lambda: defaultdict(float))
    for name, launched, seconds in marks.rows(answer["kernels"], 3):
        at = bisect_right(times, launched) - 1
        if 0 <= at < len(made) - 1:  # the profiler ran a little longer than the whole steps
            calls[int(name)] += 1
            by_line[int(name)][places[made[at].place]] += seconds
    totals = {name: sum(lines.values()) for name, lines in by_line.items()}
    everything = sum(totals.values()) or 1
    kernels = []
    for name in sorted(totals, key=lambda name: -totals[name])[:MOST_KERNELS]:
        own, model = max(by_line[name].items(), key=lambda item: item[1])[0]
        share = round(100 * totals[name] / everything, 2)
        call = text.call(model or own, own=model is None) if model or own else None
        kernels.append(
            Kernel(str(answer["names"][name])[:LONGEST_NAME], calls[name], round(totals[name], 7), share, call)
        )
    return tuple(kernels)
