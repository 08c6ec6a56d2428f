"""A real two-node Slurm and a real sshd on loopback, for a user who is not root."""

import importlib.util
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from gputui.stacks import pyspy
from tests import standin
from tests.support import NOBODY, lacking, need, need_root
from tests.terminal import PATIENCE, eventually

PYTHON = "/usr/bin/python3"  # unlike the tests' own, sure to be readable by everyone
PACKAGES = (
    *("gputui", "pynvml", "psutil", "textual", "rich", "plotext", "pygments", "platformdirs", "typing_extensions"),
    *("markdown_it", "mdurl", "mdit_py_plugins", "linkify_it", "msgspec", "yaml"),
)
PAM_REFUSAL = "Access denied by pam_slurm_adopt: you have no active jobs on this node\n"
AS_USER = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]


def free_port(count=1):
    for port in range(20000 + os.getpid() % 1000 * 10, 32000, count):
        with ExitStack() as stack:
            try:
                for each in range(port, port + count):
                    stack.enter_context(socket.socket()).bind(("127.0.0.1", each))
            except OSError:
                continue
        return port
    raise AssertionError("no port is free")


class Site:
    def __init__(self, root):
        self.root, self.home = root, root / "home"
        root.chmod(0o755)
        self.home.mkdir()
        os.chown(self.home, NOBODY, NOBODY)
        subprocess.run([PYTHON, "-m", "venv", "--without-pip", root / "env"], check=True)
        (packages,) = (root / "env/lib").glob("*/site-packages")
        for name in PACKAGES:
            origin = Path(importlib.util.find_spec(name).origin)
            subprocess.run(
                ["cp", "-r", origin.parent if origin.name == "__init__.py" else origin, packages], check=True
            )
        shutil.copytree(Path(__file__).parents[2] / "themes", packages / "gputui/themes", dirs_exist_ok=True)
        shutil.copy(pyspy.program(), root / "env/bin")
        self.python = str(root / "env/bin/python")
        self.gputui = [*AS_USER, self.python, "-m", "gputui"]
        self.library = standin.build(root)
        self.reset()
        self.environment = {"HOME": str(self.home), "LANG": "C.UTF-8", "PATH": f"{root}/env/bin:/usr/bin:/bin"}
        self.environment |= {"SLURM_CONF": f"{root}/slurm/slurm.conf", **self.machines["n1"].environment}

    def reset(self):
        self.machines = {node: standin.Machine(self.root, self.library, 4, node) for node in ("n1", "n2")}
        standin.Machine(self.root, self.library).set("system", Init="!9")  # the login node

    def run(self, *command, user=True, **variables):
        options = {
            "env": self.environment | variables,
            "cwd": self.home,
            "timeout": 2 * PATIENCE,
            "stdin": subprocess.DEVNULL,
        }
        return subprocess.run([*AS_USER * user, *map(str, command)], capture_output=True, text=True, **options)

    def ask(self, *arguments, **variables):
        return self.run(self.python, "-m", "gputui", *arguments, **variables)

    def submit(self, script, *options, user=True, state="RUNNING"):
        result = self.run("sbatch", "--parsable", *options, "--wrap", script, user=user)
        job = result.stdout.strip()
        eventually(lambda: state in self.run("squeue", "-h", "-j", job, "-o", "%T").stdout, lambda: result.stderr)
        return job

    def steps(self):
        return self.run("squeue", "--steps", "-h", "-o", "%j").stdout.split()

    @contextmanager
    def sshd(self):
        """It sees a password file of its own, in which the user has a shell, and a start-up file that prints."""
        root, port = self.root, free_port()
        self.run("ssh-keygen", "-q", "-N", "", "-t", "ed25519", "-f", "key")
        self.run("ssh-keygen", "-q", "-N", "", "-t", "ed25519", "-f", root / "host", user=False)
        (root / "passwd").write_text(f"sshd:x:99:99::/:/bin/false\nnobody:x:{NOBODY}:{NOBODY}::{self.home}:/bin/bash\n")
        (root / "shadow").write_text("nobody:*:1::::::\n")
        exports = " ".join(f"{name}={value}" for name, value in self.machines["n1"].environment.items())
        (self.home / ".bashrc").write_text(f"export {exports} SLURMD_NODENAME=n1\nprintf 'Welcome\\nloading modules'\n")
        (root / "refusal").write_text(PAM_REFUSAL)  # sshd sends PAM's words as it sends a banner
        server = f"ListenAddress 127.0.0.1:{port}\nHostKey {root}/host\nAuthorizedKeysFile {self.home}/key.pub\n"
        (root / "sshd_config").write_text(
            server + f"StrictModes no\nPidFile none\nMatch User jobless\n Banner {root}/refusal\n"
        )
        client = f"Host closed\n Port {free_port(3) + 2}\nHost keyless\n PubkeyAuthentication no\n"
        client += "Host jobless\n User jobless\n LogLevel QUIET\nHost greeted\n RemoteCommand tmux attach\n"
        client += "Host *\n HostName 127.0.0.1\n"
        client += (
            f" Port {port}\n IdentityFile {self.home}/key\n StrictHostKeyChecking no\n UserKnownHostsFile /dev/null\n"
        )
        (root / "ssh_config").write_text(client)
        (root / "env/bin/ssh").write_text(f'#!/bin/sh\nexec /usr/bin/ssh -F {root}/ssh_config "$@"\n')
        (root / "env/bin/ssh").chmod(0o755)
        private = "mount --bind passwd /etc/passwd; mount --bind shadow /etc/shadow"
        private += "; mount -t tmpfs none /run; mkdir /run/sshd"
        with subprocess.Popen(
            ["unshare", "--mount", "sh", "-ec", f"{private}; exec /usr/sbin/sshd -Df sshd_config"], cwd=root
        ) as sshd:
            try:
                eventually(lambda: self.run("ssh", "n1", "true").returncode == 0)
                yield
            finally:
                sshd.terminate()


@contextmanager
def running_site():
    need_root()
    need("cc", "setpriv", "slurmctld", "munged", "ssh", "/usr/sbin/sshd", PYTHON)
    script = ["bash", Path(__file__).with_name("slurm_cluster.sh")]
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        site = Site(Path(folder))
        try:
            started = subprocess.run(
                [*script, "up", f"{folder}/slurm"],
                env=os.environ | {"PORT": str(free_port(3))},
                capture_output=True,
                text=True,
            )
            if started.returncode:
                lacking(f"a Slurm that starts: {started.stderr}")
            with site.sshd():
                yield site
        finally:
            subprocess.run([*script, "down", f"{folder}/slurm"])
