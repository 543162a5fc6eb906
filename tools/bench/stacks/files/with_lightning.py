"""Trains and validates under Lightning, and resumes from the checkpoint of the last epoch."""

from typing import Any

import lightning
import torch
import toy
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader


class Model(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.network = toy.network()

    def training_step(self, batch: list[Tensor]) -> Tensor:
        return cross_entropy(self.network(batch[0]), batch[1])

    def validation_step(self, batch: list[Tensor]) -> None:
        self.log("loss", self.training_step(batch), sync_dist=True)

    def on_validation_end(self) -> None:
        self.print("loss", self.trainer.callback_metrics["loss"].item())

    def configure_optimizers(self) -> dict[str, Any]:
        optimizer = torch.optim.AdamW(self.parameters(), lr=1e-2)
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, toy.schedule)
        each_step = {"scheduler": scheduler, "interval": "step"}
        return {"optimizer": optimizer, "lr_scheduler": each_step}


lightning.seed_everything(0)
trainer = lightning.Trainer(
    strategy="ddp",
    max_epochs=3,
    num_sanity_val_steps=0,
    logger=False,
    enable_progress_bar=False,
    enable_model_summary=False,
    callbacks=[ModelCheckpoint("out", save_last=True)],
)
training = DataLoader(toy.dataset(32), toy.BATCH, shuffle=True)
trainer.fit(Model(), training, DataLoader(toy.dataset(16), toy.BATCH), ckpt_path="last")
