"""Trains for two epochs with Lightning's Trainer, with no global seed unless one is given."""

import argparse
import os
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.strategies import DDPStrategy
from torch import Tensor
from torch.utils.data import DataLoader, TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("--manual-optimization", action="store_true")
parser.add_argument("--static-graph", action="store_true")
options = parser.parse_args()


class Regression(pl.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)
        self.automatic_optimization = not options.manual_optimization

    def training_step(self, batch: list[Tensor], batch_idx: int) -> Tensor:
        loss = torch.nn.functional.mse_loss(self.layer(batch[0]), batch[1])
        if not self.automatic_optimization:
            optimizer: Any = self.optimizers()
            optimizer.zero_grad()
            self.manual_backward(loss)
            optimizer.step()
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.1)


rows = torch.randn(48, 5, generator=torch.Generator().manual_seed(0))
devices = int(os.environ["LOCAL_WORLD_SIZE"])
trainer = pl.Trainer(
    accelerator="cpu",
    devices=devices,
    num_nodes=int(os.environ["WORLD_SIZE"]) // devices,
    strategy=DDPStrategy(static_graph=options.static_graph),
    max_epochs=2,
    logger=False,
    enable_checkpointing=False,
    enable_progress_bar=False,
)
trainer.fit(Regression(), DataLoader(TensorDataset(rows[:, :4], rows[:, 4:]), 4, shuffle=True))
