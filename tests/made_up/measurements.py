"""Made-up time and memory by line."""

from gputui.model.probe import (
    DeviceMemory,
    Excerpt,
    Kernel,
    LineMemory,
    Lines,
    LineTime,
    Memory,
    Operation,
    OwnLine,
    OwnLineMemory,
    Rate,
)
from gputui.model.stacks import Call
from tests.made_up.frames import NOW
from tests.standin import GIB, TOTAL

SOURCE = (
    "def train(model, loader):",
    "    for batch in loader:",
    "        outputs = model(batch.cuda())  # [/x] \x1b[2J",
    "        distance = (outputs[:, None] - centres).square().sum(-1)",
    "        distance.min(-1).values.mean().backward()",
    "        optimizer.step()",
    "        history.append(outputs)",
)
EXCERPTS = (Excerpt("/home/me/train.py", 10, SOURCE),)
LIBRARY = "timm/models/vision_transformer.py"
IN_THE_MODEL = Call("forward", LIBRARY, 92, f"/opt/env/site-packages/{LIBRARY}", source="x = self.qkv(x)")


def call(line):
    return Call("train", "train.py", line, "/home/me/train.py", True, SOURCE[line - 10].strip())


SQUARE = Operation("Pow", ((4096, 1024, 256),), (4096, 1024, 256), "float32", 1, "backward", 31.0, 0.4, 0)
PRODUCT = Operation(
    "Addmm", ((4096, 768), (768, 2304)), (4096, 2304), "bfloat16", 12, "backward", 9.0, 3, 0, Rate(640, 60)
)
LINES = Lines(
    "node17",
    NOW,
    41820,
    0,
    2.0,
    24,
    0.083,
    6.5,
    0,
    False,
    "NVIDIA H100 80GB HBM3",
    1071,
    3352,
    (
        OwnLine(LineTime(call(13), 71.5, 1.2, 0, 44.0, Rate(None, None, 2900, 86.5), (SQUARE,))),
        OwnLine(LineTime(call(12), 20.0, 22.0, 1.0, 13.0), (LineTime(IN_THE_MODEL, 14, 8, 0, 9, Rate(), (PRODUCT,)),)),
        OwnLine(LineTime(call(15), 2.0, 70.0, 0.0)),
        OwnLine(LineTime(call(11), 0.0, 6.0, 5.5)),
    ),
    excerpts=EXCERPTS,
)
KERNELS = (Kernel("void at::native::vectorized_elementwise_kernel<4, PowFunctor>(int)", 24, 0.6, 52.0, call(13)),)
MEMORY = Memory(
    "node17",
    NOW,
    41820,
    0,
    3.0,
    (
        DeviceMemory(
            *(0, 0, TOTAL, 20 * GIB, 55 * GIB, 60 * GIB),
            *(2 * GIB, 2 * GIB, 4 * GIB, 12 * GIB, 36 * GIB, 4 * GIB, GIB, 19 * GIB, 20 * GIB),
            (
                OwnLineMemory(LineMemory(call(12), GIB, 9 * GIB, 20 * GIB), (LineMemory(IN_THE_MODEL, GIB, 3 * GIB),)),
                OwnLineMemory(LineMemory(call(13), 0, 24 * GIB, 0)),
            ),
        ),
    ),
    EXCERPTS,
)
