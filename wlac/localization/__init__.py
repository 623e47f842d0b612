"""Text rules for a translation's formality and region. None of them runs a model.

A model trained on news seldom conjugates for du or tu, and has one orthography per language.
"""
