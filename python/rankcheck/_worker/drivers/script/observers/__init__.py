"""Each module here watches one thing that a script does, and tells the harness of it."""

from .file_calls import FileCalls
from .files import Files
from .loaders import Loaders
from .saves import Saves
from .streams import observe_streams
from .training import Training


class Observers:
    def __init__(self, is_tracing: bool, journal: str | None = None, tmp: str = "/tmp") -> None:
        self.training = Training(is_tracing)
        self.loaders = Loaders(self.training.forwards.note_batch)
        self.files = Files(journal, tmp, Saves(self.training.steps.tensors).consider)
        FileCalls(self.files)
        observe_streams()
        self.training.before.append(self.files.catch_up)
