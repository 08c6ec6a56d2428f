"""Failures that users are expected to meet."""


class Failure(Exception):
    """Something could not be done. The message names the cause and the next step."""

    status = 1


class UsageError(Failure):
    status = 2
