"""Reads the evidence that `gputui why --save` took."""

from pathlib import Path

from gputui.diagnose import engine
from gputui.diagnose.evidence import Evidence
from gputui.model.frame import Frame
from gputui.model.probe import Facts, Lines, Memory
from gputui.model.stacks import Profile
from gputui.recording.reader import Reader

SAMPLES = Path(__file__).parents[1] / "samples"


def load(path):
    messages = list(Reader(str(path)).messages())
    frames, profiles, measured = (
        [message for message in messages if isinstance(message, kind)]
        for kind in (Frame, Profile, Facts | Lines | Memory)
    )
    return Evidence(frames, profiles, measured=measured)


def diagnose(evidence):
    return engine.diagnose(evidence).findings
