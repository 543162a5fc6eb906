"""Pretends a GPU for each rank, so that code for CUDA runs on the CPU.

The subject sees GPUs. Torch's own modules go on seeing none, and so take their paths for the CPU.
"""
