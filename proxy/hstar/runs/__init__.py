"""A run is one agent working through one task: telling it from others, steering it, and showing it."""
