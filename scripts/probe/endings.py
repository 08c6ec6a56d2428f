"""On a GPU: jobs run out of memory under `gputui run --log`, and each report must name the right line.

Usage: python -m scripts.probe.endings [FOLDER for the recordings]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

GPUTUI = [sys.executable, "-m", "gputui"]
SETUP = """
import time, torch
torch.cuda.set_per_process_memory_fraction(0.1)
piece = torch.cuda.get_device_properties(0).total_memory // 10 // 4 // 400  # floats, so that 400 fill the room
model = torch.nn.Linear(1024, 1024).cuda()
optimizer, kept = torch.optim.Adam(model.parameters()), []
def step():
    optimizer.zero_grad()
    model(torch.randn(4096, 1024, device="cuda")).square().mean().backward()
    optimizer.step()
    time.sleep(0.05)
"""
LEAK = "kept.append(torch.ones(piece, device='cuda'))"
TOO_MUCH = "torch.ones(1000 * piece, device='cuda')"
# Each has its ending, and the source that the first screen must show.
JOBS = {
    "leak": (f"while True:\n    step()\n    {LEAK}", "gpu-out-of-memory", LEAK),
    "at_once": (f"for _ in range(60): step()\n{TOO_MUCH}", "gpu-out-of-memory", TOO_MUCH),
    "caught": (f"for _ in range(100):\n    step()\n    try: {TOO_MUCH}\n    except RuntimeError: pass", "finished", ""),
}


def gputui(*arguments: object) -> str:
    return subprocess.run([*GPUTUI, *map(str, arguments)], capture_output=True, text=True, timeout=300).stdout


def main(folder: Path) -> int:
    wrong = 0
    for name, (script, cause, source) in JOBS.items():
        job, log = folder / f"{name}.py", folder / f"{name}.jsonl.gz"
        job.write_text(SETUP + script)
        gputui("run", "--log", log, "--", sys.executable, job)
        first_screen = "\n".join(gputui("report", log).splitlines()[:24])
        found = json.loads(gputui("report", log, "--json"))
        right = found["ending"]["cause"] == cause and source in first_screen and "oom" in found["event_counts"]
        wrong += not right
        print(f"{first_screen}\n\n{name}: {'right' if right else 'WRONG'}\n", flush=True)
    return int(bool(wrong))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(sys.argv[1] if sys.argv[1:] else scratch)))
