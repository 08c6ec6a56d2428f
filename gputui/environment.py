"""gputui's own environment."""

import os


def as_given() -> dict[str, str]:
    """As the process got it: in a C locale, Python has since changed LC_CTYPE."""
    try:
        with open("/proc/self/environ", "rb") as file:
            entries = (os.fsdecode(entry).partition("=") for entry in file.read().split(b"\0"))
            return {name: value for name, equals, value in entries if name and equals}
    except OSError:
        return dict(os.environ)
