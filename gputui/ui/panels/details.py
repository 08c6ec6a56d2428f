"""Everything about the selected card and process, read only while it is shown."""

from gputui.model.history import Moment
from gputui.model.requests import GpuDetails, ProcessDetails, ReadGpu, ReadProcess, Target
from gputui.ui.panels.panel import Owner, Page, Panel
from gputui.ui.selection import Subject
from gputui.ui.work import Query
from gputui.views import details
from gputui.views.spans import Line, wrap


class DetailsPanel(Panel):
    def __init__(self, owner: Owner, subject: Subject) -> None:
        super().__init__(owner, subject)
        self._gpu = Query[GpuDetails](owner)
        self._process = Query[ProcessDetails](owner)

    def tick(self) -> None:
        host, gpu, _, process = self.subject
        if gpu is not None:
            self._gpu.ask(ReadGpu(host, gpu, details.GROUPS))
        if process and self.owner.can_ask(ReadProcess):
            self._process.ask(ReadProcess(host, Target.of(process)))

    def title(self) -> Line:
        line = self.titled("Details")
        if self.subject.gpu is not None:
            line.append((f" · GPU {self.subject.gpu}", ""))
        return line

    def draw(self, moment: Moment) -> Page:
        frame, width, lines = moment.frame, self.size.width, []
        if process := self.subject.process:
            process = next((found for found in frame.processes if found.identity == process.identity), process)
            lines += details.process_details(frame, process, self._process.error or self._process.answer, width)
        if gpu := frame.gpu(self.subject.gpu):
            lines.append([(f" GPU {gpu.index}", "accent bold"), (f"  {gpu.name or ''}", "")])
            if self._gpu.error:
                lines += wrap(self._gpu.error, width, "bad")
            if self._gpu.answer or self._gpu.error:
                lines += details.gpu_details(frame, gpu, self._gpu.answer.readings if self._gpu.answer else {}, width)
        return Page(lines[:-1])
