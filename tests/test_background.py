import signal
import threading
import time

from gputui import background


def test_threads_that_ask_at_once_get_the_same_thing():
    shared = background.once(lambda: time.sleep(0.1) or object())
    first, second = background.gather([shared, shared], 10, 2)
    assert first is second


def test_a_signals_action_may_need_a_lock_that_the_interrupted_code_holds():
    lock, done = threading.Lock(), threading.Event()
    before = signal.getsignal(signal.SIGUSR2)
    background.on_signals([signal.SIGUSR2], lambda: lock.acquire(timeout=5) and done.set())
    try:
        with lock:
            signal.raise_signal(signal.SIGUSR2)
        assert done.wait(10)
    finally:
        signal.signal(signal.SIGUSR2, before)
