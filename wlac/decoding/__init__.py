"""Decoding primitives, independent of the runtime: queries, network protocols, prefix trees,
the KV cache and continuous batching.
"""
