"""The only path from a key to a signal."""

from gputui.model.frame import Process
from gputui.model.requests import SendSignal, SignalName, Target
from gputui.system import formats
from gputui.ui.context import Context
from gputui.ui.dialogs import Confirm
from gputui.views.spans import shorten

VERBS = {"SIGTERM": "Terminate", "SIGKILL": "Kill", "SIGINT": "Interrupt"}


def offer_signal(context: Context, host: str, process: Process, signal: SignalName) -> None:
    """The request is fixed now, so that `y` reaches the process named in the question whatever the rows do."""
    request = SendSignal(host, Target.of(process), signal)
    owner = f"{process.user}'s " if process.user else ""
    command = shorten(formats.command(process.command), 120)
    context.dialog = Confirm(
        f"{VERBS[signal]} {owner}process {process.pid} on {host} with {signal}?  {command}",
        lambda: context.ask(request, lambda _: context.tell(f"Sent {signal} to process {process.pid}.")),
    )
