"""Runs `python -m diffwave` with small values in its params, which it takes from no flag."""

import runpy

from diffwave.params import params

if __name__ == "__main__":
    params.override(
        {"batch_size": 4, "n_mels": 8, "crop_mel_frames": 2}
        | {"residual_layers": 2, "residual_channels": 4}
    )
    runpy.run_module("diffwave", run_name="__main__")
