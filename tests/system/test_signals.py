import os
import signal
import sys

import psutil
import pytest

from tests.support import GPUTUI
from tests.terminal import PATIENCE, eventually

START = "import signal, threading\nfrom gputui.system import signals\n"


def run(spawn, code):
    return spawn(sys.executable, "-c", START + code).communicate(timeout=PATIENCE)


def test_an_action_may_need_a_lock_that_the_interrupted_code_holds(spawn):
    code = """
lock, done = threading.Lock(), threading.Event()
signals.handle([signal.SIGTERM], lambda _: lock.acquire() and done.set())
with lock:
    signal.raise_signal(signal.SIGTERM)
print(done.wait())
"""
    assert run(spawn, code) == ("True\n", "")


def test_actions_come_in_order_and_outlast_one_that_fails_and_the_last_one_set_counts(spawn):
    code = """
done = threading.Event()
signals.handle([signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM], lambda number: print(signal.Signals(number).name))
signals.handle([signal.SIGHUP], lambda _: 1 / 0)
signals.handle([signal.SIGTERM], lambda _: done.set())
for number in (signal.SIGUSR2, signal.SIGHUP, signal.SIGUSR1, signal.SIGTERM):
    signal.raise_signal(number)
done.wait()
"""
    assert run(spawn, code) == ("SIGUSR2\nSIGUSR1\n", "")


@pytest.mark.parametrize("arguments", [["agent"], ["-q", "-l", "600"], ["--log", "--interval", "600"]], ids=" ".join)
def test_sigterm_ends_a_command_whichever_thread_it_reaches(spawn, arguments):
    process = spawn(*GPUTUI, *arguments)
    (process.stderr if "--log" in arguments else process.stdout).readline()
    watched, seen = psutil.Process(process.pid), [None]
    eventually(lambda: seen.append(watched.num_ctx_switches()) or seen[-1] == seen[-2], pause=0.3)  # it sleeps
    other = next(thread.id for thread in watched.threads() if thread.id != process.pid)
    os.kill(other, signal.SIGTERM)  # for the whole process, but this thread is offered it first
    assert process.wait(PATIENCE) == 0
