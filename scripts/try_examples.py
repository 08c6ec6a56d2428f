"""Runs example jobs on this machine's GPU, one at a time, and checks what `gputui why` says of each.

Usage: python scripts/try_examples.py EVIDENCE_FOLDER [JOB.py[:ARGUMENT]]...
A job's docstring says which finding to expect, and a comment marks the line at fault.
"""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

from gputui.system import background

JOBS = Path(__file__).resolve().with_name("jobs")
# Importing torch takes as long as a diagnosis, so the next job does it meanwhile.
STARTER = "import runpy, sys, torch._dynamo; input(); del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"


def expected(script: Path) -> tuple[str, list[int]]:
    lines = script.read_text().splitlines()
    faults = [number for number, line in enumerate(lines, 1) if line.endswith("# the fault")]
    return re.search(r"Expect:\s+([\w-]+)", "\n".join(lines))[1], faults


def prepare(job: str) -> subprocess.Popen:
    script, *arguments = job.split(":")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    command = [sys.executable, "-c", STARTER, str(JOBS / script), *arguments]
    return subprocess.Popen(
        command, cwd="/tmp", env=os.environ | {"PYTHONPATH": f"{JOBS}:{os.environ.get('PYTHONPATH', '')}"}, **pipes
    )


def try_one(job: str, process: subprocess.Popen, folder: str) -> bool:
    print(file=process.stdin, flush=True)
    if not background.start(lambda: any("ready" in line for line in process.stdout)).result(180):
        print(f"BROKE {job}")
        return False
    time.sleep(1.5)
    evidence = f"{folder}/{Path(job).name.replace('.py', '').replace(':', '-')}.jsonl.gz"
    why = subprocess.run(
        [sys.executable, "-m", "gputui", "why", "--json", "--save", evidence], capture_output=True, text=True
    )
    os.killpg(process.pid, signal.SIGKILL)
    rates = re.findall(r"\S+ steps/s", process.communicate()[0])
    first, *others = json.loads(why.stdout)["findings"]
    wanted, lines = expected(JOBS / job.split(":")[0])
    line = first["location"] and first["location"]["line"]
    right = first["id"] == wanted and (not lines or line in lines)
    print(
        f"{'right' if right else 'WRONG'} {job}: {first['id']} at line {line}",
        [f["id"] for f in others],
        *rates[-1:],
        flush=True,
    )
    return right


def main(folder: str, jobs: list[str]) -> None:
    jobs = jobs or [path.name for path in sorted(JOBS.glob("*.py")) if path.name != "common.py"]
    coming, right = prepare(jobs[0]), 0
    for job, following in zip(jobs, [*jobs[1:], None], strict=True):
        process, coming = coming, following and prepare(following)
        right += try_one(job, process, folder)
    print(f"{right} of {len(jobs)} right")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
