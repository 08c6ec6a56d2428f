"""Slurm's notations for hosts, GPUs and times, in all releases from 20.11 to 26.05."""

import re
from collections import Counter

MOST_HOSTS = 100_000
NOTHING = ("", "(null)", "N/A", "n/a", "None")

_HOST_PIECE = re.compile(r"\[([^\[\]]*)\]|([^\[\]]+)")
_RANGE = re.compile(r"([0-9]{1,12})(?:-([0-9]{1,12}))?")
_DURATION = re.compile(r"(?:([0-9]{1,6})-)?(?:([0-9]{1,6}):)?([0-9]{1,6}):([0-9]{2})")


def split_list(text: str) -> list[str]:
    """At the commas that are outside brackets."""
    return re.findall(r"(?:\([^()]*\)|\[[^\[\]]*\]|[^,\s])+", text)


def numbers(ranges: str) -> list[str]:
    """`08-10,12`, with its zero padding kept."""
    found: list[str] = []
    for part in ranges.split(","):
        if not (match := _RANGE.fullmatch(part.strip())) or int(match[2] or match[1]) < int(match[1]):
            raise ValueError(f"{part!r} is not a number or a rising range")
        first, last = int(match[1]), int(match[2] or match[1])
        if len(found) + last - first >= MOST_HOSTS:
            raise ValueError(f"it names over {MOST_HOSTS:,} hosts")
        found += [str(number).zfill(len(match[1])) for number in range(first, last + 1)]
    return found


def hosts(hostlist: str) -> list[str]:
    found: list[str] = []
    for entry in split_list(hostlist) if hostlist not in NOTHING else ():
        pieces = list(_HOST_PIECE.finditer(entry))
        if "".join(piece[0] for piece in pieces) != entry:
            raise ValueError(f"the brackets in {entry!r} do not match")
        names = [""]
        for piece in pieces:
            endings = [piece[2]] if piece[2] else numbers(piece[1])
            if len(found) + len(names) * len(endings) > MOST_HOSTS:
                raise ValueError(f"it names over {MOST_HOSTS:,} hosts")
            names = [name + ending for name in names for ending in endings]
        found += names
    return list(dict.fromkeys(found))


def gpus_by_model(gres: str) -> dict[str, int]:
    """From a node's GRES, a job's request or its TRES. Shards and MPS are shares of a GPU, and do not count."""
    counts: Counter[str] = Counter()
    overall = None
    for entry in split_list(gres):
        counted = re.search(r"\(CNT:([0-9]{1,9})\)", entry)
        bare = re.sub(r"^gres[:/]", "", re.sub(r"\(.*\)$", "", entry.replace(":(null)", "")))
        name, *rest = (
            (part for part in re.split("[:=]", bare) if part != "no_consume") if bare != "no_consume" else ("",)
        )
        if name == "gpu":
            count = (
                int(rest.pop()) if rest and re.fullmatch("[0-9]{1,9}", rest[-1]) else int(counted[1]) if counted else 1
            )
            if not rest and "=" in bare:
                overall = count  # in TRES, the total that the models are part of
            else:
                counts[":".join(rest)] += count
    if overall is not None and overall > counts.total():
        counts[""] += overall - counts.total()
    return dict(counts)


def gpu_count(gres: str) -> int:
    return sum(gpus_by_model(gres).values())


def gpu_indices(gres: str) -> list[int]:
    lists = (re.search(r"\(IDX:([0-9][0-9,-]*)\)", entry) for entry in split_list(gres) if re.match(r"gpu\b", entry))
    return sorted(int(number) for found in lists if found for number in numbers(found[1]))


def seconds(duration: str) -> int | None:
    """None for UNLIMITED and the like."""
    found = _DURATION.fullmatch(duration.strip())
    return (
        sum(int(part or 0) * unit for part, unit in zip(found.groups(), (86400, 3600, 60, 1), strict=True))
        if found
        else None
    )


def moment(text: str) -> float | None:
    return float(text) if re.fullmatch("[0-9]{1,11}", text) else None


def node_state(text: str) -> tuple[str, bool]:
    """In plain words, and whether the node can take a job."""
    flags = {"*": "not responding", "~": "off", "#": "powering up", "!": "to power down", "%": "powering down"}
    flags |= {"$": "maintenance", "@": "to reboot", "^": "rebooting", "-": "planned", "+": "completing"}
    bare = text.rstrip("".join(flags))
    marks = text[len(bare) :]
    usable = bare.lower() in ("idle", "mixed", "allocated", "completing", "planned") and not set(marks) & set("*$@^%")
    return ", ".join((bare.lower(), *(flags[mark] for mark in marks))), usable
