"""Fitting a request to what a server and its chat template take."""
