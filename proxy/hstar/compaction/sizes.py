"""How large a rewritten history and its parts may be."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Sizes:
    """Estimated tokens, without the preamble."""

    keep: int
    """The aim."""
    ceiling: int
    """What the window holds."""
    instructions: int
    """The most that older instructions may take, pins apart."""
    stretch: int
    """How far instructions may raise the aim. Beyond that they take room from the digest."""
    recall: int
    """The most that passages attached to a message may take."""
    retold: int = 0
    """The aim for a history that is retold in one message, which leaves room for its summary."""
