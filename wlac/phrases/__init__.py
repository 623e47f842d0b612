"""Phrases: the one edit at the caret that is most worth a key. `pipeline.py` shows the steps."""
