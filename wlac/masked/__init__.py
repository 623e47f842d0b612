"""Inference for the `masked` family: the paper's word-level P_b and energy models."""
