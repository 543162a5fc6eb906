"""Lets PyPI's torchvision be imported beside a torch that was built without CUDA.

Its compiled operators cannot load there, and its import then fails on two of their names. Nothing
that is checked calls them. The survey adds this file to its environment only where that is so.
"""

import importlib.abc
import sys
from typing import Any


class _DeclareOperators(importlib.abc.MetaPathFinder):
    def find_spec(self, name: str, *_: Any, **__: Any) -> None:
        if name == "torchvision._meta_registrations":
            import torch

            for operator in ("torchvision::nms", "torchvision::qnms"):
                torch.library.define(operator, "(Tensor dets, Tensor scores, float iou) -> Tensor")


sys.meta_path.insert(0, _DeclareOperators())
