"""Whether a model chooses its tools as well when they are lean."""
