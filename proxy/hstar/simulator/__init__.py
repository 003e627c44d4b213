"""A simulated inference server, and made-up agents to run against it."""
