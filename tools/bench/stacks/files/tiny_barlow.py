"""Runs the main.py of Barlow Twins with a small encoder."""

import as_driver
import small_resnets  # noqa: F401

as_driver.run("main.py", globals())
