"""The HTTP transport: connection limits, middleware and request body parsing."""
