"""Syntax models in PyTorch: the taggers, their training, and fine-tuning a backbone with tags."""
