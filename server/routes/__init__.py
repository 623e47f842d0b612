"""The HTTP routes, one module per group. Route docstrings are published in /openapi.json."""
