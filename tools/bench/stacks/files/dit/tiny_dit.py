"""Runs DiT's train.py with one more size of model, and with pooling in place of the VAE."""

import runpy
import sys
from functools import partial
from types import ModuleType, SimpleNamespace

import models
import torch


class Pooling(torch.nn.Module):
    """Gives latents of the VAE's shape, and needs no download."""

    @classmethod
    def from_pretrained(cls, _name: str) -> "Pooling":
        return cls()

    def encode(self, images: torch.Tensor) -> SimpleNamespace:
        pooled = torch.nn.functional.avg_pool2d(images, 8)
        mean = torch.cat([pooled, pooled.mean(1, keepdim=True)], 1)
        latents = SimpleNamespace(sample=lambda: mean + 0.01 * torch.randn_like(mean))
        return SimpleNamespace(latent_dist=latents)


for name in ("diffusers", "diffusers.models"):
    sys.modules[name] = ModuleType(name)
vars(sys.modules["diffusers.models"])["AutoencoderKL"] = Pooling
models.DiT_models["tiny"] = partial(models.DiT, depth=1, hidden_size=16, patch_size=8, num_heads=2)
runpy.run_path("train.py", run_name="__main__")
