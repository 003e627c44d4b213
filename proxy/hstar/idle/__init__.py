"""Using the time in which a server has no request to serve."""
