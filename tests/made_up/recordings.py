"""Recordings of made-up nights."""

from dataclasses import replace

from gputui.model.endings import Death, Exit, Launch, OutOfMemory, Raised
from gputui.model.events import Event
from gputui.model.frame import GpuUse
from gputui.model.probe import LineMemory, OwnLineMemory
from gputui.recording.writer import Writer
from tests.made_up import frames, measurements, stacks
from tests.standin import GIB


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


def run(step_times, others=lambda second: (), power=600.0):
    """A launched job on GPU 0, with a step time for each second."""
    yield Launch("node17", frames.NOW, 7, "python train.py")
    steps = 0.0
    for second, step_time in enumerate(step_times):
        steps += 1 / step_time
        job = frames.process(7, 0, launched=True, steps=round(steps), step_time=step_time)
        cards = [frames.busy_gpu(0, power=power), frames.gpu(1)]
        yield frames.frame(cards, [job, *others(second)], time=frames.NOW + second)


def out_of_memory(seconds=60):
    """It leaks on line 16, and asks for too much on line 13."""
    end = frames.NOW + seconds
    yield from run(
        [0.1] * seconds, lambda _: [frames.process(9, uid=5, user="kim", gpus=(GpuUse(0, None, 9 * GIB, 0),))]
    )
    (device,) = measurements.MEMORY.devices
    leak = OwnLineMemory(LineMemory(measurements.call(16), 41 * GIB))
    device = replace(device, allocated=60 * GIB, peak=60 * GIB, reserved=68 * GIB, other=52 * GIB, cache=4 * GIB)
    memory = replace(measurements.MEMORY, pid=7, seconds=0.0, devices=(replace(device, growth=None, lines=(leak,)),))
    yield OutOfMemory("node17", end, 7, 0, 4 * GIB, memory, 48.0)
    raised = Raised("torch.OutOfMemoryError", "CUDA out of memory.", (measurements.call(13), stacks.MAIN))
    yield Death("node17", end, 7, None, (raised,))
    yield Exit("node17", end + 1, 7, 1)
