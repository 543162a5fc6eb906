"""Makes the golden fixtures: a third opinion, which shares no code with the rest of rankcheck."""
