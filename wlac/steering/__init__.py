"""Steering of the decoder's token probabilities by a translation memory's matches."""
