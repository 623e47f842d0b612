"""`wlac serve --workers N`: a supervisor, and worker processes that share one listening socket."""
