"""Cells, blocks of weights, kernels and the penalty."""
