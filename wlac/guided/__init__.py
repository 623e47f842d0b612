"""Inference for the `guided` family; `pipeline` shows its two stages. P_b is in `recall`.

The energy's features are in `energy_features`; the energy and its loss in `models/guided/heads.py`.
"""
