"""The `guided` family in PyTorch: its heads, backbone fine-tuning and checkpoints.
`heads.py` holds the energy and its loss.
"""
