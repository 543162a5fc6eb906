"""Each module here watches one thing that a script does, and tells the harness of it."""
