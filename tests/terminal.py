"""A program in a real pseudo-terminal."""

import contextlib
import fcntl
import os
import pty
import signal
import struct
import subprocess
import termios
import threading
import time
from select import select

import pyte

PATIENCE = 30


def eventually(condition, describe=lambda: "", patience=PATIENCE, pause=0.02):
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, f"It never happened.\n{describe()}"
        time.sleep(pause)
    return result


class Terminal:
    def __init__(self, command, environment, width=120, height=40, emulate=True, controlling=True, cwd=None):
        self._master, slave = pty.openpty()
        self.output = bytearray()
        self._screen = pyte.Screen(width, height)
        self._stream = pyte.ByteStream(self._screen) if emulate else None
        self._lock = threading.Lock()
        self._open = True
        self.resize(width, height)
        environment = {"TERM": "xterm-256color", "COLORTERM": "truecolor", "LANG": "C.UTF-8"} | {
            name: value for name, value in environment.items() if name not in ("TERM", "COLUMNS", "LINES")
        }
        command = ["setsid", *["--ctty"] * controlling, *map(str, command)]
        self.process = subprocess.Popen(command, stdin=slave, stdout=slave, stderr=slave, env=environment, cwd=cwd)
        os.close(slave)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.hang_up()

    def _read(self):
        with contextlib.suppress(OSError):
            while self._open:
                if select([self._master], [], [], 0.05)[0]:
                    data = os.read(self._master, 65536)
                    with self._lock:
                        self.output += data
                        if self._stream:
                            self._stream.feed(data)

    def hang_up(self):
        if self._open:
            self._open = False
            self._reader.join()
            os.close(self._master)

    def resize(self, width, height):
        with self._lock:
            self._screen.resize(height, width)
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("4H", height, width, 0, 0))

    @property
    def text(self):
        with self._lock:
            return "\n".join(self._screen.display)

    def type(self, keys):
        os.write(self._master, keys if isinstance(keys, bytes) else keys.encode())

    def shows(self, *texts, patience=PATIENCE):
        return eventually(lambda: all(text in self.text for text in texts), lambda: self.text, patience)

    def status(self):
        status = self.process.wait(PATIENCE)
        self._reader.join(2)
        return status
