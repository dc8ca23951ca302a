"""Robustness on torch tensors, with gradients."""
