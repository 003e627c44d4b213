"""Bring removed text back beside a message that refers to it."""
