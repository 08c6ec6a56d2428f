"""Evidence that `gputui why --save` took of the jobs in scripts/jobs, on real GPUs."""

from dataclasses import replace
from pathlib import Path

import pytest

from gputui.diagnose.engine import diagnose
from gputui.diagnose.gathering import own_gpu_processes
from gputui.diagnose.scene import Evidence
from gputui.model.frame import Frame
from gputui.model.stacks import Profile
from gputui.recording.reader import Reader
from gputui.views.findings import finding_lines
from gputui.views.spans import as_text
from scripts.try_examples import JOBS, expected
from tests.support import answer

SAMPLES = Path(__file__).parents[1] / "samples/evidence"
GPM = dict.fromkeys(("sm_active", "sm_occupancy", "tensor_active", "fp32_active", "dram_active"))
NEED_NO_STACK = ("bandwidth-bound", "no-tensor-cores", "busy-but-empty", "memory-growth", "healthy")
NOT_FAULTS = ("healthy", "unclear")
every_job = pytest.mark.parametrize("path", sorted(SAMPLES.iterdir()), ids=lambda path: path.name.split(".")[0])


def load(path):
    messages = list(Reader(str(path)).messages())
    return Evidence(*([message for message in messages if isinstance(message, kind)] for kind in (Frame, Profile)))


def wanted(path):
    return expected(JOBS / f"{path.name.split('.')[0].split('-')[0]}.py")


@every_job
def test_the_first_finding_and_its_line(path):
    (first, *others), (id, lines) = diagnose(load(path)), wanted(path)
    assert first.id == id
    assert not lines or first.location.source.endswith("# the fault")
    assert id != "healthy" or not others


@every_job
def test_without_gpm_it_claims_only_what_the_rest_supports(path):
    evidence, (id, _) = load(path), wanted(path)
    evidence.frames = [
        replace(frame, gpus=tuple(replace(gpu, **GPM) for gpu in frame.gpus)) for frame in evidence.frames
    ]
    first = diagnose(evidence)[0]
    assert first.id == ("healthy" if id in ("bandwidth-bound", "no-tensor-cores") else id)
    assert "gives no SM" in first.evidence[-1] or "shared" in first.evidence[-1]


@every_job
def test_without_stacks_it_says_so_and_names_no_line(path):
    frames, (id, _) = load(path).frames, wanted(path)
    errors = {(frames[-1].host, target.pid): "Permission refused." for target in own_gpu_processes(frames[-1])}
    first = diagnose(Evidence(frames, errors=errors))[0]
    assert first.id == id if id in NEED_NO_STACK else first.id in NOT_FAULTS
    assert first.location is None and "Permission refused." in " ".join(first.evidence)


@every_job
def test_a_report_gives_the_same_finding_with_its_times(gputui, path):
    found = answer(gputui("report", path, "--json"))
    first = found["findings"][0]
    assert first["id"] == wanted(path)[0]
    assert found["start"] - 2 <= first["times"][0]["start"] < first["times"][0]["end"] <= found["end"] + 2


def test_wording(snapshot):
    findings = [diagnose(load(path))[0] for path in sorted(SAMPLES.iterdir())]
    snapshot("findings", as_text(finding_lines(findings, 120)))
