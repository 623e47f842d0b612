"""The HTTP server: routes, access control, request scheduling, model reloads and metrics."""
