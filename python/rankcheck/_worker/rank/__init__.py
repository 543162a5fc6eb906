"""One rank's life: its place, its groups and its ending."""
