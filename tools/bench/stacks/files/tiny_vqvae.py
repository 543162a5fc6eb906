"""Runs train_vqvae.py with a small model, and with an old keyword of torchvision's."""

from functools import partial
from typing import Any

import as_driver
import torchvision
import vqvae


def save_image(images: object, path: str, **options: Any) -> None:
    options["value_range"] = options.pop("range")
    new_save_image(images, path, **options)


new_save_image, torchvision.utils.save_image = torchvision.utils.save_image, save_image
vqvae.VQVAE = partial(
    vqvae.VQVAE, channel=8, n_res_block=1, n_res_channel=4, embed_dim=4, n_embed=8
)
as_driver.run("train_vqvae.py", globals())
