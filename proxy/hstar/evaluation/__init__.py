"""Replaying workloads through the proxy, and the threshold sweep."""
