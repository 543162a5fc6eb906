"""Takes a whole data pipeline through a training loop, and notes what its workers read."""
