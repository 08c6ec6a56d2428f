"""What nsys launches in the job's place. It reports the environment that nsys gave it, and keeps the session open.

It runs as a script, with no package around it.
"""

import os
import signal
import socket
import sys


def main(address: str) -> None:
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_IGN)
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(address)
    with open("/proc/self/environ", "rb") as environment:
        connection.sendall(environment.read())
    connection.shutdown(socket.SHUT_WR)
    # Waits for the connection's end without nsys's libraries, so that the wait is in no capture.
    os.dup2(connection.fileno(), 0)
    os.execvpe("cat", ["cat"], {"PATH": os.environ.get("PATH", "") + os.pathsep + os.defpath})


if __name__ == "__main__":
    main(sys.argv[1])
