"""Trains a small U-Net with the Trainer of denoising-diffusion-pytorch."""

import sys

from denoising_diffusion_pytorch import GaussianDiffusion, Trainer, Unet

network = Unet(dim=8, dim_mults=(1,), attn_dim_head=4, attn_heads=1)
trainer = Trainer(
    GaussianDiffusion(network, image_size=8, timesteps=20, sampling_timesteps=2),
    "images/train",
    train_batch_size=28,
    train_num_steps=9,
    save_and_sample_every=2,
    num_samples=1,
    ema_update_every=1,
    calculate_fid=False,
)
if "--resume" in sys.argv:
    trainer.load(1)
trainer.train()
