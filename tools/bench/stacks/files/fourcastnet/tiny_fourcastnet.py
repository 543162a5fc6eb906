"""Runs FourCastNet's train.py with a small network, since its config does not set the size."""

import importlib
import runpy
import sys
from functools import partial
from unittest.mock import Mock

# It imports these, and with our config uses none of them.
for name in ("apex", "wandb", "matplotlib", "matplotlib.pyplot", "numpy.lib.arraypad"):
    sys.modules[name] = Mock(__spec__=None)

network = importlib.import_module("networks.afnonet")
vars(network)["AFNONet"] = partial(network.AFNONet, img_size=(720, 8), embed_dim=8, depth=1)
runpy.run_path("train.py", run_name="__main__")
