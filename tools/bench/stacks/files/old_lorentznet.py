"""Runs LorentzNet's top_tagging.py with a keyword that torch's schedulers no longer take."""

from typing import Any

import as_driver
from torch.optim import lr_scheduler


class WarmRestarts(lr_scheduler.CosineAnnealingWarmRestarts):
    def __init__(self, *arguments: Any, verbose: bool) -> None:
        super().__init__(*arguments)


vars(lr_scheduler)["CosineAnnealingWarmRestarts"] = WarmRestarts
as_driver.run("top_tagging.py", globals())
