"""Data for training and evaluation: corpus and benchmark readers, the word vocabulary, and
simulated requests. Parsers of individual file formats belong in `wlac.formats`."""
