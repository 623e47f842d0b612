"""Source chunks and target supertags, without torch: treebanks, tagging and tagged decoding.

Used for training and evaluation only. The server must not import this package.
"""
