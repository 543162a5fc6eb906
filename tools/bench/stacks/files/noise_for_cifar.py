"""Importing this replaces torchvision's CIFAR-10, which is a download, by a little noise."""

from typing import Any

import numpy as np
import torchvision
from PIL import Image
from torch.utils.data import Dataset


class Noise(Dataset[tuple[Any, int]]):
    def __init__(self, root: str, train: bool = True, transform: Any = None, **_: object) -> None:
        count = 20 if train else 4
        self.data = np.random.default_rng(count).integers(256, size=(count, 32, 32, 3), dtype="u1")
        self.targets = [number % 10 for number in range(count)]
        self.transform, self.target_transform = transform, None

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        return self.transform(Image.fromarray(self.data[index])), self.targets[index]


torchvision.datasets.CIFAR10 = Noise
