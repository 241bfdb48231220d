"""Runs networks on PyTorch, which is an optional extra. The code is the same on a GPU and on a CPU."""
