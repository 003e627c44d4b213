"""Drafting from the prompt: what a server would gain by guessing that a reply goes on copying."""
