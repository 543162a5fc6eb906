"""Runs a script of NERSC's tutorial without the figure that it is slow to draw in each epoch."""

import sys
from types import ModuleType

import as_driver
from torch.utils.tensorboard import SummaryWriter

sys.modules["utils.plots"] = plots = ModuleType("utils.plots")
vars(plots)["generate_images"] = lambda fields: None
SummaryWriter.add_figure = lambda *_, **__: None  # type: ignore[method-assign]
as_driver.run(sys.argv.pop(1), globals())
