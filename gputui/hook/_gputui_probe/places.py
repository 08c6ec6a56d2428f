"""Whose code a frame runs, and where in the job's source that puts a thread."""

from __future__ import annotations

import linecache
import re
import sys
from typing import Any, Optional, Tuple

from . import guard

# What a file is to us. A model is a library's own modelling code, and a layer is one of torch.nn's.
OTHER, OWN, MODEL, LAYER = range(4)

LIBRARY_ROOT = re.compile(r".*/(?:site-packages|dist-packages|lib(?:64)?/python[\d.t]+|torchinductor_[^/]*)/")
TYPED_IN = ("<stdin>", "<ipython-input", "<python-input", "<console>")
MODEL_FILE = re.compile(
    r"(?:^|/)(?:models?|modeling|layers|backbones|networks|nets|loss|losses)(?:/|\.py$)|/modeling_(?!utils|outputs)"
    r"|^torch_geometric/nn/|^transformers/(?:integrations/\w*attention|activations|cache_utils)|^peft/tuners/"
)
GENERATED = re.compile(r"/[a-z0-9]{2}/c[a-z0-9]{51}\.py$")  # Inductor's, wherever its cache is
LONGEST_CELL = 2000

Line = Tuple[str, str, int]  # path, function, number
Place = Tuple[Optional[Line], Optional[Line]]  # the user's line, and the line of a library's model below it


def kind_of(path: str) -> int:
    if path == "<string>":  # also what exec() makes, as for dataclasses and Triton's launchers
        return OWN if sys.argv[:1] == ["-c"] else OTHER
    if path.startswith("<"):
        return OWN if path.startswith(TYPED_IN) else OTHER
    if path.startswith((guard.FOLDER, guard.STANDARD_LIBRARY)) and not LIBRARY_ROOT.match(path):
        return OTHER
    if path.startswith(guard.FOLDER) or GENERATED.search(path):
        return OTHER
    if path.startswith(guard.torch_folder()):
        inside = path[len(guard.torch_folder()) :]
        is_layer = inside.startswith("nn/modules/") and not inside.endswith(("/module.py", "/container.py"))
        return LAYER if is_layer else OTHER
    root = LIBRARY_ROOT.match(path)
    if root is None:
        return OWN
    return MODEL if MODEL_FILE.search(path[root.end() :]) else OTHER


class Places:
    """Numbers each place, so that an answer names it once."""

    def __init__(self) -> None:
        self.numbers: dict[Place, int] = {}

    def number(self, place: Place) -> int:
        return self.numbers.setdefault(place, len(self.numbers))

    def describe(self) -> dict[str, Any]:
        places = list(self.numbers)
        paths = {own[0] for own, _ in places if own is not None}
        return {"places": places, "cells": _cells(paths)}


def _cells(paths: set[str]) -> dict[str, list[str]]:
    """A notebook's source is in no file."""
    if "IPython" not in sys.modules:
        return {}
    entries: dict[str, Any] = {path: linecache.cache.get(path, ()) for path in paths}
    return {path: entry[2][:LONGEST_CELL] for path, entry in entries.items() if len(entry) == 4 and entry[1] is None}
