"""Each module here watches one thing that a script does, and tells the harness of it."""

from collections.abc import Callable

from .. import events
from .file_calls import FileCalls
from .files import Files
from .habits import Habits
from .loaders import Loaders
from .loads import observe_loads
from .reports import Reports
from .saves import Saves
from .streams import observe_streams
from .training import Training
from .writes import Write


class Observers:
    def __init__(self, is_tracing: bool, journal: str | None = None, tmp: str = "/tmp") -> None:
        self.before_end: list[Callable[[], None]] = []  # for interventions
        self.training = Training(is_tracing)
        forwards, steps = self.training.forwards, self.training.steps
        self.loaders = Loaders(forwards.evaluations.end_stretch, forwards.note_batch)
        self.saves = Saves(steps)
        self._reports = Reports(lambda: (forwards.evaluations.count, steps.taken))
        self.files = Files(journal, tmp, self._note_write)
        FileCalls(self.files)
        observe_streams()
        observe_loads()
        Habits(self.training, self.loaders)
        self.files.on_rename.append(self.saves.rename)
        self.training.before.append(self.catch_up)

    def catch_up(self) -> None:
        self.files.catch_up()
        if self.saves.has_pending():
            with events.guard("saves"), events.unwatched(), self.files.journal.muted():
                self.saves.look_again()

    def _note_write(self, write: Write) -> None:
        self._reports.note_file(write.path)
        if not write.appends:
            self.saves.consider(write)

    def end(self) -> None:
        while self.before_end:
            self.before_end.pop()()
        with self.files.journal.muted():
            self._reports.tell([each.path for each in self.files.writes.open])
