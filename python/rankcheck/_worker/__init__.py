"""Hosts Python subjects for the harness.

It runs in the user's interpreter, so it needs only the standard library and torch 2, and imports
nothing else of rankcheck's. docs/architecture.md lists its folders, and which may import which.
"""
