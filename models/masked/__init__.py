"""The `masked` family in PyTorch: the paper's word-level models and baselines, with their training.

They are trained from scratch. Inference is in `wlac.masked`.
"""
