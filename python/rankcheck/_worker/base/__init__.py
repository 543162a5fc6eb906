"""What every other part of the worker builds on."""
