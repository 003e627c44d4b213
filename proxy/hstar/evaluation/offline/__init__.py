"""Replaying a conversation with no server, as `hstar explain` and the script of `hstar eval` do."""
