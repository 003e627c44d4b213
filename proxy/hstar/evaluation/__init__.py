"""Measuring hstar: against a server, with none, and by whether a model still does its task."""
