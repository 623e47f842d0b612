"""Scheduling on the inference thread: the request queue, load shedding, idle tasks and the
cache of precomputed responses.
"""
