import time

from gputui.system import background


def test_threads_that_ask_at_once_get_the_same_thing():
    shared = background.once(lambda: time.sleep(0.1) or object())
    first, second = background.gather([shared, shared], 10, 2)
    assert first is second
