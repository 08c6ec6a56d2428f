"""gputui under `ulimit`."""

import gzip
import json
import shlex
import subprocess
import threading

import pytest

from gputui.stacks import pyspy
from gputui.system import background
from gputui.system.errors import Failure
from tests.standin import GIB, Machine
from tests.support import GPUTUI, answer, as_user, need
from tests.terminal import eventually

RANKS = """
    for _ in range({count} - 1):
        if not os.fork():
            time.sleep(600)
"""
LONELY_USER = 54321  # `ulimit -u` counts all of a user's threads, so nothing else may run as this one


def limited(*limits):
    need("prlimit")
    return ["prlimit", *limits]


@pytest.fixture
def ranks(job, machine):
    def start(count, under=()):
        first = job(setup=RANKS.format(count=count), under=under).pid
        with open(f"/proc/{first}/task/{first}/children") as children:
            pids = [first, *map(int, children.read().split())]
        machine.run_on(0, dict.fromkeys(pids, GIB))
        return pids

    return start


def test_why_on_32_processes_in_2_gib(gputui, ranks, tmp_path):
    pids, spy, log = ranks(32), tmp_path / "py-spy", shlex.quote(str(tmp_path / "log"))
    count_alive = f"echo $$ >> {log}; /bin/ls /proc | /bin/grep -cxFf {log} >> {log}.alive"
    spy.write_text(f'#!/bin/sh\n{count_alive}\nexec {pyspy.program()} "$@"\n')
    spy.chmod(0o755)
    arguments = ("why", "--duration", "1", "--save", "saved.gz")
    result = gputui(*arguments, under=limited(f"--as={2 * GIB}"), GPUTUI_PY_SPY=str(spy), patience=120)
    assert result.returncode == 0, result.stderr
    saved = map(json.loads, gzip.decompress((tmp_path / "saved.gz").read_bytes()).splitlines())
    assert {line["pid"] for line in saved if line["type"] == "profile"} == set(pids)
    assert max(map(int, (tmp_path / "log.alive").read_text().split())) <= 32


def test_the_recorder_takes_stacks_in_1_gib(gputui, job, libraries, tmp_path):
    Machine(tmp_path, libraries[580], cards=8).run_on(0, {job().pid: GIB for _ in range(16)})
    arguments = ("--log", "r.jsonl", "--duration", "3", "--interval", "0.2", "--stack-every", "1")
    result = gputui(*arguments, under=limited(f"--as={GIB}"), MALLOC_ARENA_MAX="512")  # as on 64 cores
    assert result.returncode == 0, result.stderr
    recorded = (tmp_path / "r.jsonl").read_text()
    assert "ulimit" not in recorded and "thread" not in result.stderr
    (dumps, *_) = (line["dumps"] for line in map(json.loads, recorded.splitlines()) if line["type"] == "dumps")
    assert len(dumps) >= 16 and not any(dump.get("error") for dump in dumps)


def test_the_recorder_outlasts_a_time_with_no_spare_thread(spawn, ranks, tmp_path):
    user, path = as_user(LONELY_USER + 2), tmp_path / "r.jsonl"
    tmp_path.chmod(0o777)
    ranks(1, under=user)
    recorder = spawn(*user, *GPUTUI, "--log", path, "--interval", "0.1", "--stack-every", "0.2")

    def wait_for_more(text, count):
        before = path.read_text().count(text)
        eventually(lambda: recorder.poll() is not None or path.read_text().count(text) >= before + count)
        assert recorder.poll() is None, recorder.stderr.read()

    def allow(threads):
        subprocess.run([*user, *limited(f"--pid={recorder.pid}", f"--nproc={threads}:100")], check=True)

    eventually(path.exists)
    wait_for_more("time.sleep(600)", 1)
    allow(1)
    wait_for_more('"frame"', 20)
    allow(100)
    wait_for_more("time.sleep(600)", 1)


def test_few_spare_threads_are_enough_for_every_stack(gputui, ranks):
    pids = ranks(12, under=as_user(LONELY_USER))
    under = [*as_user(LONELY_USER), *limited("--nproc=24")]
    found = answer(gputui("dump", *pids, "--json", under=under))
    assert not found["errors"] and sum(len(group["processes"]) for group in found["groups"]) == 12
    assert answer(gputui("top", pids[0], "--workers", "--duration", "0.5", "--json", under=under))["samples"]


@pytest.mark.parametrize(
    "arguments",
    [["--once"], ["why"], ["dump", "1"], ["top", "1"], ["-q"], ["--log", "/dev/null"], ["--once", "--via", "env"]],
    ids=str,
)
def test_no_thread_at_all_is_explained(gputui, arguments):
    result = gputui(*arguments, under=[*as_user(LONELY_USER + 1), *limited("--nproc=1")])
    assert result.returncode == 1 and "ulimit -u" in result.stderr + result.stdout


def test_too_little_memory_for_numpy_is_explained(gputui, tmp_path):
    result = gputui("scalars", tmp_path, under=limited(f"--as={60 * 2**20}"))
    assert result.returncode == 1 and "ulimit -v" in result.stderr


def test_work_is_shared_among_the_threads_that_can_be_had(monkeypatch):
    start, allowed = threading.Thread.start, [True]

    def start_if_allowed(thread):
        if not allowed:
            raise RuntimeError("can't start new thread")
        allowed.pop()
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_if_allowed)
    assert background.gather([lambda: 1] * 5, 10, 5) == [1] * 5
    assert all(isinstance(result, Failure) for result in background.gather([lambda: 1] * 2, 10, 2))
    assert background.Lookups(str).get([1], 1) == {}
