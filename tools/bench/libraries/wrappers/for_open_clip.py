from typing import Any

import torch
from open_clip.loss import ClipLoss


class Clip(torch.nn.Module):
    """The loss with the learnt temperature that open_clip keeps in its model."""

    def __init__(
        self, local_loss: bool, gather_with_grad: bool, rank: int, world_size: int
    ) -> None:
        super().__init__()
        self.loss = ClipLoss(local_loss, gather_with_grad, rank=rank, world_size=world_size)
        self.logit_scale = torch.nn.Parameter(torch.tensor(1.0))

    def forward(self, images: torch.Tensor, texts: torch.Tensor) -> Any:
        return self.loss(images, texts, self.logit_scale.exp())
