"""A synthetic coding agent's requests, turn by turn."""

from hstar.simulator.workload import synthetic


def prompts(tokens, seed=0):
    """Each is the whole history so far, until it is about `tokens` long."""
    messages = synthetic(tokens, seed).messages
    return [messages[:end] for end, message in enumerate(messages) if message["role"] == "assistant"]
