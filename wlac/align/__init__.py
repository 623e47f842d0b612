"""Statistical word alignment of a parallel corpus (IBM Models 1 and 2, HMM) and term extraction.
Requires the `align` extra. `aligner.py` is the entry point."""
