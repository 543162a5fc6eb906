"""Stands in for the Open Graph Benchmark, which downloads its molecules and asks for updates."""
