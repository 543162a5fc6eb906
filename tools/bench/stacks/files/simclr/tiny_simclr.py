"""Runs SimCLR's main.py with a small encoder, on noise."""

import as_driver
import noise_for_cifar  # noqa: F401
import small_resnets  # noqa: F401

as_driver.run("main.py", globals())
