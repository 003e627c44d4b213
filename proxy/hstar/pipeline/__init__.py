"""One turn, from the request to its ledger row. `story.py` tells it, and each step is a module."""
