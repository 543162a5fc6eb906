"""Trains a LightningModule in a loop of one's own, through Fabric."""

import os

import pytorch_lightning as pl
import torch
from lightning_fabric import Fabric
from torch import Tensor
from torch.utils.data import DataLoader, TensorDataset


class Regression(pl.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch: list[Tensor], batch_idx: int) -> Tensor:
        return torch.nn.functional.mse_loss(self.layer(batch[0]), batch[1])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.1)


devices = int(os.environ["LOCAL_WORLD_SIZE"])
nodes = int(os.environ["WORLD_SIZE"]) // devices
fabric = Fabric(accelerator="cpu", strategy="ddp", devices=devices, num_nodes=nodes)
fabric.launch()
fabric.seed_everything(0)
module = Regression()
model, optimizer = fabric.setup(module, module.configure_optimizers())
dataset = TensorDataset(torch.randn(48, 4), torch.randn(48, 1))
loader = fabric.setup_dataloaders(DataLoader(dataset, 4, shuffle=True))

for _ in range(2):
    for index, batch in enumerate(loader):
        optimizer.zero_grad()
        fabric.backward(model.training_step(batch, index))
        optimizer.step()
