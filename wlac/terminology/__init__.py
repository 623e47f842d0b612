"""Terminology, without a model: where a glossary term applies, and which forms its target has."""
