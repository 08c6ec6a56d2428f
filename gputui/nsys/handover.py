"""What nsys launches in the job's place. It takes gputui's own input and output, and becomes the job.

Otherwise nsys would put pipes between the job and its terminal, and its own messages among the job's output.
It runs as a script, with no package around it.
"""

import os
import signal
import socket
import sys


def main(address: str, command: list[str]) -> None:
    with socket.socket(socket.AF_UNIX) as line:
        line.connect(address)
        message, descriptors, _, _ = socket.recv_fds(line, 1, 3)
    if not message:
        sys.exit(1)
    for number, descriptor in enumerate(descriptors):
        os.dup2(descriptor, number)
        os.close(descriptor)
    for reset in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(reset, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"gputui: Cannot run {command[0]}: {error.strerror}.", file=sys.stderr)
        sys.exit(126)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
