"""`hstar bench`: a workload played through the proxy to a server, at one threshold after another."""
