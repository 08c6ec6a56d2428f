"""Names of files, runs and tags. Free of NumPy, so that looking for event files costs nothing."""

import re
from fnmatch import fnmatchcase


def is_event_file(name: str) -> bool:
    """rsync's copies in progress start with a dot."""
    return "tfevents" in name and not name.startswith(".")


def is_stamp(name: str) -> bool:
    """torch's `add_hparams` writes into a folder below the run's, which is named after the time."""
    return bool(re.fullmatch(r"[0-9]{10}\.[0-9]+", name))


def matches_glob(name: str, glob: str) -> bool:
    return name == glob or fnmatchcase(name, glob)


def matches_filter(name: str, text: str) -> bool:
    """Any of its words, as a part of the name or as a glob, in any letter case."""
    name, words = name.casefold(), text.casefold().split()
    return not words or any(word in name or fnmatchcase(name, word) for word in words)


def tag_order(tag: str) -> tuple[bool, bool, str]:
    """The training loss first, since it is what people look at."""
    lower = tag.lower()
    return "loss" not in lower, any(word in lower for word in ("val", "eval", "test", "scale")), tag
