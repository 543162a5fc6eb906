"""A small library whose distributed code is checked by `pytest`."""
