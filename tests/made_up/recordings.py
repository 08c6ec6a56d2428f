"""Recordings of made-up nights."""

from gputui.model.events import Event
from gputui.recording.writer import Writer
from tests.made_up import frames, stacks


def write(path, messages, interval=1.0):
    writer = Writer(str(path), interval)
    for message in messages:
        writer.write(message)
    writer.close()
    return str(path)


def night(seconds=600):
    """Training, with a stall after 400 s."""
    for second in range(seconds):
        yield frames.training(second)
        if second == 100:
            yield stacks.Dumps("node17", frames.NOW + second, stacks.ONE.dumps)
        if second == 400:
            text = "PID 41825 on GPU 5 has left the GPU idle <b>"
            yield Event("node17", frames.NOW + second, "stall", text, 5, 41825, 30.0, stacks.HUNG.dumps)
