"""Keeping the start of a prompt still, so that the server's cache holds when a client changes it."""
