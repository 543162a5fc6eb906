"""A package, so that the faulty subjects can build on the sound ones."""
