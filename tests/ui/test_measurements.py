"""The lines and memory panels."""

from dataclasses import replace

from gputui.model.requests import MeasureLines, MeasureMemory
from gputui.system.errors import Failure
from tests.made_up import frames
from tests.made_up.measurements import KERNELS, LINES, MEMORY
from tests.ui.rig import Rig

ANSWERS = {
    MeasureLines: lambda request: replace(LINES, kernels=KERNELS if request.kernels else ()),
    MeasureMemory: MEMORY,
}


def rig(answers=ANSWERS):
    return Rig(frames.training(), answers=answers)


def test_it_measures_only_when_asked():
    screen = rig().press("g").feed(*map(frames.training, range(1, 5)))
    assert [(request.target.pid, request.kernels) for request in screen.asked(MeasureLines)] == [(41820, False)]
    assert len(screen.press("r", "g").asked(MeasureLines)) == 3


def test_a_line_opens_into_the_library_and_its_operations():
    screen = rig().press("g", "down", "down")
    assert "vision_transformer.py:92" not in screen.text()
    assert "Addmm  bf16 [4096, 768] [768, 2304] → [4096, 2304]" in screen.press("enter", "down", "right").text()
    assert "vision_transformer.py:92" not in screen.press("left", "left", "left").text()


def test_each_press_for_kernels_pauses_the_job_once():
    screen = rig().press("g", "N")
    assert "vectorized_elementwise_kernel<PowFunctor>" in screen.text()
    assert "PowFunctor" not in screen.press("escape").text()
    screen.press("r")
    assert [request.kernels for request in screen.asked(MeasureLines)] == [False, True, False]


def test_a_job_that_is_not_armed_is_offered_kernels():
    screen = rig().press("n")
    assert "Press N for its kernels" in screen.text()
    assert not screen.asked(MeasureLines)
    assert "PowFunctor" in screen.press("N").text()


def test_a_refusal_is_shown_and_an_earlier_result_stays():
    assert "No probe." in rig({MeasureMemory: Failure("No probe.")}).press("M").text()
    text = rig({MeasureLines: [LINES, Failure("It is hung.")]}).press("g", "r").text()
    assert "It is hung." in text
    assert "train.py:13" in text


def test_the_report_can_be_saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rig().press("M", "S", "enter")
    (saved,) = tmp_path.iterdir()
    assert "grows 20.0G/min" in saved.read_text()
    assert "\x1b" not in saved.read_text()


def test_the_history_charts_the_selected_jobs_step_time():
    def frame(second):
        stepping = frames.process(7, 0, steps=12 * second + 1, step_time=0.083)
        return frames.frame([frames.busy_gpu(0)], [stepping], time=frames.NOW + second)

    text = Rig(*map(frame, range(30))).text()
    assert "Step time" in text
    assert "100ms┤" in text
