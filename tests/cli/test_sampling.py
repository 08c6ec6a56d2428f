import json
import signal
import sys
from xml.etree import ElementTree

import psutil
import pytest

from tests.standin import GIB
from tests.support import GPUTUI, answer
from tests.terminal import eventually

BUSY = """
import threading, time
def decode():
    for _ in range(10**5): pass
def train(seconds):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    end = time.time() + seconds
    while time.time() < end: decode()
"""
ODD_NAME = "a; (b) <&>.py"


@pytest.fixture
def busy(job):
    return job(setup=BUSY, then="train(600)", name=ODD_NAME)


def test_top(gputui, busy):
    found = answer(gputui("top", busy.pid, "--duration", "1.5", "--json"))
    shares = {row["function"]: (row["own"], row["total"]) for row in found["functions"]}
    assert found["functions"][0].items() >= {"function": "decode", "file": ODD_NAME}.items()
    assert shares["decode"][0] > 80 and shares["train"][1] > 95 and "wait" not in shares
    assert found["samples"] > 20 and found["gil"] > 0 and found["active"] > 0


def test_workers_are_sampled_on_request(gputui, job):
    pid = job(setup=BUSY + "os.fork() or train(600)").pid
    hottest = [
        answer(gputui("top", pid, "--duration", "1", "--json", *flag))["functions"] for flag in ([], ["--workers"])
    ]
    assert ["decode" in [row["function"] for row in rows] for rows in hottest] == [False, True]


def test_the_end_of_the_window_never_ends_the_command(gputui, tmp_path):
    (tmp_path / "job.py").write_text(BUSY + "train(4); print('finished'); raise SystemExit(7)")
    result = gputui("top", "--duration", "2", "--json", "--", "sh", "-c", '"$0" job.py; exit $?', sys.executable)
    assert (result.returncode, result.stderr) == (7, "finished\n")
    assert json.loads(result.stdout)["functions"][0]["function"] == "decode"


def test_record_formats(gputui, busy, tmp_path):
    for name in ("out.svg", "out.json", "out.txt"):
        assert gputui("record", busy.pid, "-o", name, "--duration", "0.5").returncode == 0
    assert f"decode ({ODD_NAME}:5)" in "".join(ElementTree.parse(tmp_path / "out.svg").getroot().itertext())
    document = json.loads((tmp_path / "out.json").read_text())
    assert sum(document["profiles"][0]["weights"]) == document["profiles"][0]["endValue"] > 0
    assert ";decode (a, (b) <&>.py:5) " in (tmp_path / "out.txt").read_text()


def test_ctrl_c_keeps_the_samples(spawn, busy, tmp_path):
    process = spawn(*GPUTUI, "record", busy.pid, "-o", "out", "--format", "raw")
    eventually(psutil.Process(process.pid).children)
    process.send_signal(signal.SIGINT)
    assert process.wait(20) == 0 and "decode" in (tmp_path / "out").read_text()


def test_a_failed_recording_keeps_the_old_file_and_a_bad_path_is_refused_first(gputui, tmp_path):
    (tmp_path / "out").write_text("old")
    assert gputui("record", 2**22 - 1, "-o", "out").returncode == 1 and (tmp_path / "out").read_text() == "old"
    assert "no such folder" in gputui("record", "-o", "no/out", "--", "touch", "ran").stderr
    assert not (tmp_path / "ran").exists()


def test_the_keys_on_a_real_process(screen, machine, busy, tmp_path):
    machine.run_on(0, {busy.pid: GIB})
    terminal = screen()
    terminal.shows(str(busy.pid))
    terminal.type("d")
    terminal.shows("MainThread", "train(600)")
    terminal.type("C")
    eventually(lambda: b"\x1b]52;c;" in terminal.output)
    terminal.type("p")
    terminal.shows("decode", "GIL", "H100")
    terminal.type("f")
    terminal.shows("▶all")
    terminal.type("S\x15out.txt\r")
    terminal.shows("Saved")
    assert "decode" in (tmp_path / "out.txt").read_text()
    busy.kill()
    terminal.shows("has exited")


def test_top_in_a_terminal_opens_the_screen(screen, busy):
    screen("top", str(busy.pid)).shows("Top · PID", "decode")
