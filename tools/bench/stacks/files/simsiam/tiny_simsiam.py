"""Runs SimSiam's script with one more architecture among torchvision's."""

import importlib

import torchvision
from torch import nn


class Encoder(nn.Module):
    def __init__(self, num_classes: int, zero_init_residual: bool) -> None:
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(3, 8, 16, stride=16), nn.BatchNorm2d(8), nn.ReLU(), nn.AdaptiveAvgPool2d(2)
        )
        self.fc = nn.Linear(32, num_classes)

    def forward(self, images: object) -> object:
        return self.fc(self.features(images).flatten(1))


# The spawned ranks import this file too, so they also get the architecture.
vars(torchvision.models)["tiny"] = Encoder

if __name__ == "__main__":
    importlib.import_module("main_simsiam").main()
