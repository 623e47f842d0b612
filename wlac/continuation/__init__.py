"""Sentence continuation (`/continue`): greedy and constrained search, and tag projection."""
