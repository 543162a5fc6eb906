"""Runs MAE's main_pretrain.py with one more size of model, and the old names that it imports."""

import collections.abc
import importlib
import math
import runpy
import sys
from functools import partial
from types import ModuleType

import numpy as np

sys.modules["torch._six"] = six = ModuleType("torch._six")
vars(six).update(inf=math.inf, container_abcs=collections.abc)
vars(np)["float"] = float

models = importlib.import_module("models_mae")
vars(models)["tiny"] = partial(
    models.MaskedAutoencoderViT,
    img_size=32,
    patch_size=8,
    embed_dim=16,
    depth=1,
    num_heads=2,
    decoder_embed_dim=16,
    decoder_depth=1,
    decoder_num_heads=2,
)
runpy.run_path("main_pretrain.py", run_name="__main__")
