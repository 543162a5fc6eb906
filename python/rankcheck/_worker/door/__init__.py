"""What runs in the processes that a command starts, before any of them is a fork of a host."""
