"""From labels, as people hold them, to groups."""

import sys
from collections.abc import Hashable, Mapping, Set
from typing import Any

import torch

from rankcheck._loader import native


def _key(label: Any) -> Hashable:
    """What a label is grouped by. A tensor hashes by identity, so it gives way to its value."""
    if isinstance(label, list) or getattr(label, "ndim", 0) != 0:
        raise ValueError(f"the labels must be one-dimensional, but one is {label!r}")
    if isinstance(label, tuple):
        return tuple(map(_key, label))
    if label != label:
        raise ValueError("a label is NaN")
    key = label.item() if hasattr(label, "ndim") else label
    if not isinstance(key, Hashable):
        raise ValueError(f"a label must be hashable, but one is {label!r}")
    return key


def group(labels: Any) -> native.Groups:
    if isinstance(labels, Mapping | Set) or not hasattr(labels, "__len__"):
        raise ValueError(
            f"the labels must be a sequence, an array or a tensor, not {type(labels).__name__}"
        )
    if getattr(labels, "ndim", 1) != 1:
        raise ValueError(f"the labels must be one-dimensional, not of shape {list(labels.shape)}")
    if len(labels) == 0:
        raise ValueError("the labels are empty")

    if isinstance(labels, torch.Tensor) and not (labels.is_floating_point() or labels.is_complex()):
        copy = bytearray(8 * len(labels))
        torch.frombuffer(copy, dtype=torch.int64).copy_(labels)
        return native.Groups.of_int64(copy)
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(labels, numpy.ndarray) and labels.dtype.kind in "biu":
        return native.Groups.of_int64(numpy.require(labels, numpy.int64, "CA"))
    if not isinstance(labels, list):
        labels = labels.tolist() if hasattr(labels, "tolist") else list(labels)
    return native.Groups.of_objects(labels, _key)
