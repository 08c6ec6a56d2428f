"""A Monitor with no terminal, on a source that the test feeds."""

import copy
import queue
import threading

from gputui.model.process_rows import Listing
from gputui.system.errors import Failure
from gputui.ui.feed import Feed
from gputui.ui.monitor import Monitor
from gputui.views.spans import line_cells, plain
from tests.terminal import eventually


class FedSource:
    interval = 1.0
    warning = None

    def __init__(self, answers):
        self.answers = answers
        self.asked = []
        self.blocked = 0
        self.waiting = queue.Queue()

    def frames(self):
        for frame in iter(self.waiting.get, None):
            yield frame
            self.waiting.task_done()

    def ask(self, request):
        self.asked.append(request)
        answer = self.answers.get(type(request), Failure("Not in this test."))
        if isinstance(answer, list):  # each is given once, and then the source is silent
            if not answer:
                self.blocked += 1
                threading.Event().wait()
            answer = answer.pop(0)
        answer = answer(request) if callable(answer) else answer
        if isinstance(answer, Failure):
            raise answer
        return answer

    def close(self):
        self.waiting.put(None)


class Rig:
    def __init__(self, *frames, answers=(), feed=None, **options):
        self.now = 0.0
        self.source = FedSource({kind: copy.copy(a) if isinstance(a, list) else a for kind, a in dict(answers).items()})
        self.monitor = Monitor(feed or Feed(self.source), Listing(), clock=lambda: self.now, **options)
        self.feed(*frames)

    def feed(self, *frames):
        for frame in frames:
            self.source.waiting.put(frame)
            self.source.waiting.join()
            self.monitor.context.inbox.drain()
        return self.settle()

    def settle(self):
        inbox = self.monitor.context.inbox
        eventually(lambda: not inbox.drain() and inbox.running == self.source.blocked, pause=0.001)
        return self

    def press(self, *keys):
        for key in keys:
            self.monitor.draw(120, 40)
            self.monitor.press(key)
            self.settle()
        return self

    def text(self, width=120, height=40):
        for _ in range(2):  # a panel asks for what fits once it knows its size
            self.monitor.draw(width, height)
            self.settle()
        lines = self.monitor.draw(width, height)
        assert [line_cells(line) for line in lines] == [width] * height
        return "\n".join(plain(line).rstrip() for line in lines)

    def asked(self, kind):
        return [request for request in self.source.asked if isinstance(request, kind)]

    @property
    def selected(self):
        subject = self.monitor.stage.cursor.subject
        return subject and (subject.process.pid if subject.process else f"GPU {subject.gpu}")
