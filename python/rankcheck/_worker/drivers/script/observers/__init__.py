"""Each module here watches one thing that a script does, and tells the harness of it."""

from .files import Files
from .loaders import Loaders
from .steps import Steps
from .training import Training


class Observers:
    def __init__(self, is_tracing: bool) -> None:
        self.steps = Steps()
        self.training = Training(self.steps, is_tracing)
        Loaders(self.training.note_batch)
        self.files = Files()
