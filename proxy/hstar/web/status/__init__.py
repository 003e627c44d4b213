"""The status page and its charts."""
