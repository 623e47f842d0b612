"""Training workflows, from a corpus or treebank to saved weights.

Option parsing belongs in `wlac.cli`; networks and optimizer loops belong in `wlac.models`.
"""
