"""Conversations that a user has on disk: requests in any dialect, and the transcripts that clients keep."""
