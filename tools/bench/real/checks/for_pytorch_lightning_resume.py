"""Trains with Lightning's Trainer, which saves after each epoch and goes on from last.ckpt."""

import os
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import ModelCheckpoint
from torch import Tensor
from torch.utils.data import DataLoader, TensorDataset


class Regression(pl.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch: list[Tensor], batch_idx: int) -> Tensor:
        return torch.nn.functional.mse_loss(self.layer(batch[0]), batch[1])

    def configure_optimizers(self) -> dict[str, Any]:
        optimizer = torch.optim.AdamW(self.parameters(), lr=0.1)
        schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


pl.seed_everything(0)
loader = DataLoader(TensorDataset(torch.randn(32, 4), torch.randn(32, 1)), 4, shuffle=True)
devices = int(os.environ["LOCAL_WORLD_SIZE"])
trainer = pl.Trainer(
    accelerator="cpu",
    devices=devices,
    num_nodes=int(os.environ["WORLD_SIZE"]) // devices,
    strategy="ddp",
    max_epochs=4,
    callbacks=[ModelCheckpoint("run", save_last=True, save_top_k=0)],
    logger=False,
    enable_progress_bar=False,
)
trainer.fit(Regression(), loader, ckpt_path="last")
