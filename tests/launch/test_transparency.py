"""Awkward jobs run bare and under each way of launching. docs/launching.md lists each difference allowed here."""

import json
import os
import re
import select
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest

from gputui.launch import status
from tests.support import GPUTUI, in_container, use_nsys
from tests.terminal import PATIENCE, Terminal, eventually

OBSERVER = Path(__file__).with_name("observer.py")
SLOW = 90


class Way(NamedTuple):
    words: str
    armed: bool = False
    supervised: bool = False
    prints_results: bool = False
    in_a_pod: bool = False

    @property
    def prefix(self):
        return [*["/usr/bin/env", "KUBERNETES_SERVICE_HOST=x"] * self.in_a_pod, *GPUTUI, *self.words.split(), "--"]


WAYS = [
    Way("run"),
    Way("run --log r.gz", supervised=not status.can_be_read()),
    Way("run --log r.gz", supervised=True, in_a_pod=True),
    Way("run --nsys", armed=True),
    Way("nsys", armed=True, supervised=True, prints_results=True),
    Way("top", supervised=True, prints_results=True),
    Way("record -o p.txt", supervised=True),
]
HOOK_VARIABLES = ("PYTHONPATH", "APPTAINER_BIND", "SINGULARITY_BIND")
NSYS_VARIABLES = ("NSYS_", "QUADD_", "CUPTI_", "CUDA_INJECTION", "NVTX_INJECTION", "LD_", "TRACE_START", "__GL_")
NSYS_FILES = re.compile("^anon_inode|^socket|/nsight_systems/|^/dev/null")

# Each is Python that runs in the process that then becomes gputui, or the bare job.
CALLERS = {
    "plain": "",
    "awkward": """
os.umask(0o077)
os.nice(3)
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
for limit, soft in ((resource.RLIMIT_NOFILE, 500), (resource.RLIMIT_CORE, 0), (resource.RLIMIT_STACK, 4 << 20)):
    resource.setrlimit(limit, (soft, resource.getrlimit(limit)[1]))
for number in (3, 4, 300):
    os.dup2(os.dup2(os.open(f"file{number}", os.O_CREAT | os.O_WRONLY), 400, inheritable=False), number)
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGUSR1, signal.SIGCHLD, signal.SIGRTMIN):
    signal.signal(number, signal.SIG_IGN)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2, signal.SIGTERM, signal.SIGCHLD, signal.SIGRTMAX])
signal.alarm(3600)
ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)  # a subreaper
os.makedirs("a folder", exist_ok=True)
os.chdir("a folder")
os.environb.update({b"ODD": b"a=b\\n\\xff", b"EMPTY": b"", b"LANG": b"C", b"OPENBLAS_NUM_THREADS": b"7"})
os.close(0)
""",
}
CALL = """import ctypes, os, resource, signal, sys
{}
os.environ["FIRST_PID"] = str(os.getpid())
os.execv(sys.argv[1], sys.argv[1:])"""


@pytest.fixture(params=WAYS, ids=lambda way: way.words + " in a pod" * way.in_a_pod)
def way(request, config_folder):
    if request.param.armed:
        use_nsys(config_folder)
    return request.param


def without_listed_differences(seen, way):
    variables = {name: value for name, value in seen["environment"].items() if name not in HOOK_VARIABLES}
    variables.pop("KUBERNETES_SERVICE_HOST", None)
    seen = seen | {"environment": variables}
    if way.supervised:
        del seen["pid"], seen["timer"]
    if way.armed:
        del seen["threads"]
        seen["environment"] = {name: value for name, value in variables.items() if not name.startswith(NSYS_VARIABLES)}
        seen["descriptors"] = {
            number: row for number, row in seen["descriptors"].items() if not NSYS_FILES.search(row[0])
        }
    return seen


def line_of(stream):
    assert select.select([stream], [], [], SLOW)[0], "It printed nothing."
    return stream.readline()


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("caller", CALLERS)
def test_the_job_observes_the_same(way, caller, spawn, tmp_path):
    def observe(prefix, notes):
        job = [sys.executable, OBSERVER, tmp_path / notes, "--json", "", "a b", "%p"]
        process = spawn(sys.executable, "-c", CALL.format(CALLERS[caller]), *prefix, *job)
        _, errors = process.communicate(timeout=SLOW)
        assert process.returncode == 0 and "Traceback" not in errors, errors
        return without_listed_differences(json.loads((tmp_path / notes).read_text()), way)

    assert observe(way.prefix, "launched.json") == observe([], "bare.json")


def test_a_script_with_no_shebang_has_its_shells_pipes_umask_and_ignored_sigpipe(way, spawn, tmp_path):
    (tmp_path / "script").write_text('cat "$1" - >&7; grep SigIgn /proc/self/status >&7; touch "$2"; exit 9')
    (tmp_path / "script").chmod(0o700)

    def observe(prefix, name):
        shell = f"umask 077; trap '' PIPE; \"$@\" ./script <(echo piped) {name}.made 7>{name}; exit $?"
        process = spawn("bash", "-c", shell, "bash", *prefix)
        process.communicate("typed\n", timeout=SLOW)
        return process.returncode, (tmp_path / name).read_text(), (tmp_path / f"{name}.made").stat().st_mode

    assert observe(way.prefix, "launched") == observe(["env"], "bare")


def test_each_signal_arrives_once_and_a_death_by_signal_is_one(way, spawn, tmp_path):
    numbers = [signal.SIGHUP, signal.SIGINT, signal.SIGUSR1, signal.SIGWINCH, signal.SIGRTMIN + 2, signal.SIGRTMAX]
    job = f"""import os, signal, time
for number in {list(map(int, numbers))}:
    signal.signal(number, lambda caught, _: os.write(notes, b"%d " % caught))
notes = os.open("caught", os.O_CREAT | os.O_WRONLY)
print(flush=True)
while True: time.sleep(0.05)"""
    process = spawn(*way.prefix, sys.executable, "-c", job)
    line_of(process.stdout)
    sent = []
    for send in (os.kill, os.killpg):
        for number in numbers:
            send(process.pid, number)
            sent.append(number)
            eventually(lambda: len((tmp_path / "caught").read_text().split()) >= len(sent))
    os.kill(process.pid, signal.SIGRTMIN)
    assert process.wait(SLOW) == -signal.SIGRTMIN
    assert list(map(int, (tmp_path / "caught").read_text().split())) == sent


def test_sigkill_ends_the_job_and_leaves_nothing_running(way, spawn, tmp_path):
    process = spawn(*way.prefix, "sh", "-c", "echo $$; exec sleep 600", MARK=str(tmp_path))
    pid = int(line_of(process.stdout))
    process.kill()
    eventually(lambda: is_gone(pid))

    def left():
        everyone = psutil.process_iter(["environ", "cmdline"])
        return [each.info["cmdline"] for each in everyone if (each.info["environ"] or {}).get("MARK") == str(tmp_path)]

    eventually(lambda: not left(), left, patience=SLOW, pause=0.3)


def test_pipes_end_when_the_job_closes_them(way, environment, tmp_path):
    reader, writer = os.pipe()
    job = f"import os, time\nfor number in (0, {writer}, 2, 1): os.close(number)\n"
    job += "while not os.path.exists('end'): time.sleep(0.05)"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "pass_fds": [writer]}
    command = [*way.prefix, sys.executable, "-c", job]
    with subprocess.Popen(command, env=environment(), cwd=tmp_path, **pipes) as process, open(reader, "rb") as extra:
        os.close(writer)
        try:
            assert line_of(extra) == b""
            assert way.prints_results or line_of(process.stdout) == b""
            assert way.supervised or line_of(process.stderr) == b""
            with pytest.raises(BrokenPipeError):
                os.write(process.stdin.fileno(), b"nobody reads this")
            assert process.poll() is None
        finally:
            (tmp_path / "end").touch()
            process.wait(SLOW)


def test_the_terminal_is_the_jobs_under_a_shells_job_control(way, environment, tmp_path):
    (tmp_path / "job.py").write_text("""import os
terminal = open("/dev/tty")
print("foreground", os.tcgetpgrp(terminal.fileno()) == os.getpgrp(), os.isatty(1), *os.get_terminal_size())
print("heard", terminal.readline())
print("then", terminal.readline())
raise SystemExit(5)""")
    shell = 'set -m; "$@"; echo "suspended $?"; read; fg >/dev/null; echo "ended $?"; read'
    command = ["bash", "-c", shell, "bash", *way.prefix, sys.executable, "job.py"]
    with Terminal(command, environment(), 120, 100, cwd=tmp_path) as terminal:
        terminal.shows("foreground True True 120 100", patience=SLOW)
        terminal.type("one\r")
        terminal.shows("heard one")
        terminal.type("\x1a")
        terminal.shows(f"suspended {128 + signal.SIGTSTP}")
        terminal.type("\rtwo\r")
        terminal.shows("then two", "ended 5", patience=SLOW)


def test_as_process_1_a_job_that_waits_for_all_its_children_ends(way, spawn):
    job = """import os
if not os.fork():
    os.fork()  # one of the two is orphaned, and adopted
    os._exit(0)
reaped = 0
try:
    while os.wait(): reaped += 1
except ChildProcessError:
    raise SystemExit(reaped)"""
    assert spawn(*in_container('exec "$@"'), *way.prefix, sys.executable, "-c", job).wait(PATIENCE * 2) == 2


@pytest.mark.parametrize("words", ["run", "top"])
@pytest.mark.parametrize(("name", "status"), [("absent", 127), ("./text", 126), ("./lost", 127), ("./folder", 126)])
def test_a_command_that_cannot_run_has_the_status_that_env_gives(gputui, tmp_path, words, name, status):
    (tmp_path / "text").touch()
    (tmp_path / "folder").mkdir()
    (tmp_path / "lost").write_text("#!/no/such/interpreter\n")
    (tmp_path / "lost").chmod(0o700)
    result = gputui(words, "--", name)
    assert result.returncode == status and f"Cannot run {name}" in result.stderr


def test_the_job_outlives_its_profiler(spawn):
    process = spawn(*GPUTUI, "top", "--", "sh", "-c", "echo $$; read line; exit 4")
    pid = int(line_of(process.stdout))
    for child in psutil.Process(process.pid).children():
        if child.pid != pid:
            child.kill()
    process.send_signal(signal.SIGWINCH)
    process.communicate("\n", timeout=PATIENCE)
    assert process.returncode == 4
