"""Runs RecBole's run_recbole.py with the names that it takes from NumPy 1, and without Ray."""

import importlib
import runpy
import sys
from unittest.mock import Mock

import numpy as np

# The spawned ranks import this file too, so they also get these.
vars(np).update(float_=np.float64, complex_=np.complex128, unicode_=np.str_)
sys.modules["ray"] = Mock(__spec__=None)
# This brings back distutils, which its counter of FLOPs imports.
importlib.import_module("setuptools")

if __name__ == "__main__":
    runpy.run_module("run_recbole", run_name="__main__")
