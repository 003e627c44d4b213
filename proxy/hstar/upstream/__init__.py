"""Talking to inference servers: finding them, asking what they are, and sending them requests."""
