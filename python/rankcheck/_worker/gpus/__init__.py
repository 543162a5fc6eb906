"""Pretends a GPU for each rank, so that code for CUDA runs on the CPU.

All Python code sees the same GPUs, torch's own modules too. Compiled code sees CPU tensors.
docs/architecture.md has the design.
"""
