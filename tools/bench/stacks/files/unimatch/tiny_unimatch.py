"""Runs UniMatch's supervised.py with a small model, since DeepLab's sizes are fixed."""

import as_driver
from model.semseg import deeplabv3plus
from torch import nn


class Segmenter(nn.Sequential):
    def __init__(self, config: dict[str, int]) -> None:
        super().__init__()
        self.backbone = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU())
        self.classifier = nn.Conv2d(8, config["nclass"], 1)


deeplabv3plus.DeepLabV3Plus = Segmenter
as_driver.run("supervised.py", globals())
