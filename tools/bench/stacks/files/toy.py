"""The model, the data and the schedule of our own scripts: 6 steps an epoch on 2 ranks."""

import torch
from torch import nn
from torch.utils.data import TensorDataset

BATCH, EPOCHS, STEPS, STEPS_A_SAVE = 4, 2, 12, 3


def dataset(samples: int = 48) -> TensorDataset:
    generator = torch.Generator().manual_seed(samples)
    inputs = torch.randn(samples, 16, generator=generator)
    return TensorDataset(inputs, inputs[:, :4].argmax(1))


def network() -> nn.Sequential:
    return nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 4))


def schedule(step: int) -> float:
    return min((step + 1) / 3, 1 - step / (STEPS + 1))
