"""Everything about the selected card and process, read only while it is shown."""

from gputui.model.history import Moment
from gputui.model.requests import GpuDetails, ProcessDetails, ReadGpu, ReadProcess, Target
from gputui.ui.context import Context
from gputui.ui.cursor import Subject
from gputui.ui.panels.panel import Query, ScrollingPanel
from gputui.views import details
from gputui.views.spans import Line, wrap


class DetailsPanel(ScrollingPanel):
    def __init__(self, context: Context, subject: Subject) -> None:
        super().__init__(context, subject)
        self._gpu = Query[GpuDetails](context)
        self._process = Query[ProcessDetails](context)

    def title(self) -> Line:
        return [*self.titled("Details"), ("" if self.subject.gpu is None else f" · GPU {self.subject.gpu}", "")]

    def tick(self) -> None:
        host, gpu, _, process = self.subject
        if gpu is not None:
            self._gpu.ask(ReadGpu(host, gpu, details.GROUPS))
        if process and self.context.feed.live:
            self._process.ask(ReadProcess(host, Target.of(process)))

    def lines(self, moment: Moment, width: int) -> list[Line]:
        frame, lines = moment.frame, []
        if process := self.subject.process:
            process = next((found for found in frame.processes if found.identity == process.identity), process)
            lines += details.process_details(frame, process, self._process.error or self._process.answer, width)
        if gpu := frame.gpu(self.subject.gpu):
            lines.append([(f" GPU {gpu.index}", "accent bold"), (f"  {gpu.name or ''}", "")])
            if self._gpu.error:
                lines += wrap(self._gpu.error, width, "bad")
            if self._gpu.answer or self._gpu.error:
                lines += details.gpu_details(frame, gpu, self._gpu.answer.readings if self._gpu.answer else {}, width)
        return lines[:-1]
